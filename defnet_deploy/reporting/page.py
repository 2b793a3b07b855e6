"""Gathers what the report shows. Its size does not grow with the number of photos."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jinja2

from defnet_deploy.analysis.scale import ESTIMATES, in_micrometres
from defnet_deploy.hardware import available_cores
from defnet_deploy.model.folder import BUNDLED_ANATOMY, BUNDLED_MODELS
from defnet_deploy.reporting.cohort import Cohort, Member
from defnet_deploy.reporting.previews import Preview, preview
from defnet_deploy.reporting.study import StudyFigures
from defnet_deploy.reporting.summaries import (
    FEWEST_TO_COMPARE,
    MAIN_COLUMNS,
    OUTLIER_DEVIATIONS,
    Norms,
    Summary,
    find_outliers,
)
from defnet_deploy.reporting.topics import summaries_by_topic
from defnet_deploy.reporting.twins import find_twins
from defnet_deploy.results.rows import Row
from defnet_deploy.results.runs import DEFINITIONS, Run
from defnet_deploy.text import printable

_PREVIEWS = 8
_LISTED = 100
_GROUPS_SHOWN = 30
_COLUMNS_ACROSS = 7  # More would not fit a printed page.


class Card(NamedTuple):
    name: str
    grade: str
    caption: str
    preview: Preview | None


class Group(NamedTuple):
    name: str
    photos: int
    good: int
    summaries: list[Summary | None]


class Extras(NamedTuple):
    """What a report can show beyond the rows."""

    study: StudyFigures | None = None
    is_blind: Callable[[Row], bool] = lambda row: False
    """Whether a photo's measurements were hidden from all who judged it."""
    overlay_of: Callable[[Row], bytes | None] = lambda row: None
    """Draws a photo's arteries and veins, where they were not saved."""


def render_page(folder: Path, run: Run, rows: list[Row], extras: Extras) -> str:
    cohort, failures = Cohort(rows), defaultdict(list)
    norms = Norms(cohort)
    members, outliers = cohort.members, find_outliers(cohort, norms)
    for row in rows:
        if row.failure and not row.corrections.excluded:
            failures[row.failure.cause].append((row.record.image, row.failure.detail))
    judged = [member.row for member in members if member.row.is_reviewed or _corrected_parts(member)]
    judged += (row for row in rows if row.corrections.excluded)
    pixel_sizes = Counter(filter(None, (member.values.get("pixel_size_source") for member in members)))
    checked = [name for name in MAIN_COLUMNS if name in run.columns]
    main = _with_micrometres(checked) if pixel_sizes else checked

    def cards(captions: dict[int, str], *, with_classes: bool = False) -> list[Card]:
        def card(index: int) -> Card:
            row, result, *_ = members[index]
            grade = row.quality.grade if row.quality else ""
            lacks_classes = not (row.path("overlay") or (row.path("arteries") and row.path("veins")))
            overlay = extras.overlay_of(row) if with_classes and run.measure and lacks_classes else None
            return Card(row.record.image, grade, captions[index], preview(row, result, folder, overlay))

        with ThreadPoolExecutor(available_cores()) as pool:
            return list(pool.map(card, list(captions)[:_PREVIEWS]))

    ranked = sorted((quality.score, index) for index, each in enumerate(members) if (quality := each.row.quality))
    poorest = {index: reason for _, index in ranked[:_PREVIEWS] if (reason := members[index].row.quality_reason)}
    rest = [index for _, index in ranked if not members[index].row.quality_reason]
    far = {index: f"{it.column} is {it.value:.4g}; the median is {it.median:.4g}" for index, it in outliers.items()}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return templates.get_template("report.html.jinja").render(
        run=run,
        is_current=run.definitions == DEFINITIONS,
        cohort=cohort,
        study=extras.study,
        blind=sum(map(extras.is_blind, judged)),
        judged=len(judged),
        branches=cohort.branches(run.columns),
        unprocessed=sum(row.is_unprocessed for row in rows),
        outdated=sum(row.is_outdated for row in rows),
        failures=sorted(failures.items(), key=lambda item: -len(item[1])),
        listed=_LISTED,
        twins=find_twins(rows),
        counted={member.row.record.image for member in members},
        topics=summaries_by_topic(cohort, run.columns),
        main=main,
        columns_across=_COLUMNS_ACROSS,
        groupings={
            "subfolder": _groups(cohort, lambda member: member.subfolder or "(the top folder)", main),
            "image size": _groups(cohort, lambda member: member.size, main),
        },
        outliers=[(members[index].row.record.image, caption) for index, caption in far.items()],
        outlier_deviations=OUTLIER_DEVIATIONS,
        checked=checked,
        compared=len(norms.compared),
        fewest_to_compare=FEWEST_TO_COMPARE,
        galleries={
            "The farthest outliers": cards(far, with_classes=True),
            "The poorest photos": cards(poorest),
            "A sample of the good ones": cards(
                dict.fromkeys(random.Random(0).sample(rest, min(_PREVIEWS, len(rest))), "good")
            ),
        },
        edited=Counter(part for member in members for part in _corrected_parts(member)),
        reviewed=sum(member.row.is_reviewed for member in members),
        borderless=sum(not member.result.retina.has_rim for member in members),
        pixel_sizes=pixel_sizes,
        estimates=ESTIMATES,
        estimated=sum(pixel_sizes[source] for source in ESTIMATES),
        default_models=("bundled", *BUNDLED_ANATOMY),
        bundled_models=BUNDLED_MODELS,
        versions=sorted({member.result.version for member in members} - {""}),
        backends=sorted({member.result.backend for member in members}),
    )


def _with_micrometres(columns: list[str]) -> list[str]:
    """The pixels stay, since some photos may have no pixel size."""
    return [name for column in columns for name in (column, in_micrometres(column)) if name]


def _groups(cohort: Cohort, key: Callable[[Member], str], columns: list[str]) -> list[Group]:
    """The largest ones, and the rest together."""
    groups = list(cohort.groups(key).items())
    if rest := groups[_GROUPS_SHOWN:]:
        groups[_GROUPS_SHOWN:] = [(f"({len(rest):,} others)", [index for _, indices in rest for index in indices])]
    return [
        Group(
            name,
            len(indices),
            sum(not cohort.members[index].row.quality_reason for index in indices),
            [Summary.of(cohort.column(column)[indices]) for column in columns],
        )
        for name, indices in groups
    ]


def _corrected_parts(member: Member) -> list[str]:
    made = member.row.corrections
    parts = {
        "the vessel mask": made.mask,
        "the arteries or veins": made.arteries or made.veins,
        "the disc": made.disc,
        "the fovea": made.fovea,
        "a grade": made.quality or made.calibre_quality,
        "the side of the eye": made.eye not in (None, member.result.values.get("eye")),
    }
    return [part for part, is_corrected in parts.items() if is_corrected]
