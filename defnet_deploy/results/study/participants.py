"""The rows of participants.csv: each participant's values at each visit."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any, NamedTuple

from defnet_deploy.results.columns import COLUMNS, Column, calibre_kind
from defnet_deploy.results.rows import Row
from defnet_deploy.results.runs import Run
from defnet_deploy.results.study.filing import Participant
from defnet_deploy.results.study.store import Eyes
from defnet_deploy.results.study.visits import Visit

UNCHECKED = "its photos have not been matched yet; run `defnet study`"
MIXED_SCALES = "its photos differ in scale, so their pixels are not averaged"
_NOT_AVERAGED = ("_x", "_y", "_count", "pixel_size_um")
_SAME_SIZE, _SAME_RULER, _SAME_DISC = 1.02, 1.15, 1.25
"""Two eyes differ less in the last two than two of a camera's fields do."""


class ParticipantVisit(NamedTuple):
    participant: str
    visit: Visit
    photos: int = 0
    eyes: str = ""
    values: Mapping[str, float] = {}
    note: str = ""


class _Photo(NamedTuple):
    row: Row
    values: dict[str, Any]
    good: dict[str | None, dict[str, float]]
    """The values whose grade is good, by their kind of calibre; None has all others."""


def averaged_columns(run: Run) -> list[Column]:
    columns = (COLUMNS[name] for name in run.columns if not name.endswith(_NOT_AVERAGED))
    return [column._replace(type=float) for column in columns if column.is_measured and column.type is not str]


def visits_of(participant: Participant, columns: list[Column], eyes: Eyes) -> Iterator[ParticipantVisit]:
    by_visit: dict[Visit, list[Row]] = defaultdict(list)
    for row in participant.rows:
        by_visit[row.filing.visit].append(row)
    unchecked = {eye.side for eye in participant.eyes if not eye.is_checked}
    for visit, rows in sorted(by_visit.items()):
        empty = ParticipantVisit(participant.id, visit)
        kept = [row for row in rows if not row.corrections.excluded]
        if any(row.is_unprocessed or (row.result and row.stale.measurements) for row in kept):
            yield empty._replace(note="a photo is not measured yet")
        elif any(row.filing.eye in unchecked for row in kept):
            yield empty._replace(note=UNCHECKED)
        else:
            yield _averaged(empty, rows, columns, eyes)


def _averaged(empty: ParticipantVisit, rows: list[Row], columns: list[Column], eyes: Eyes) -> ParticipantVisit:
    photos: dict[str, _Photo] = {}
    losses = Counter[str]()
    for row in rows:
        if loss := _why_left_out(row):
            losses[loss] += 1
        elif (photo := _with_good_values(row, columns)).good:
            photos.setdefault(row.record.pixels or row.record.digest, photo)
        else:
            losses["poor"] += 1
    if not photos:
        return empty._replace(note=f"every photo is left out ({', '.join(sorted(losses))})")

    values, used, note = dict[str, float](), dict[str, str](), ""
    for kind in dict.fromkeys(kind for photo in photos.values() for kind in photo.good):
        by_eye = _chosen_eyes([photo for photo in photos.values() if kind in photo.good], kind, eyes)
        behind = [photo for own in by_eye for photo in own]
        used |= {photo.row.record.image: photo.row.filing.eye for photo in behind}
        means = _mean([_mean([photo.good[kind] for photo in own]) for own in by_eye])
        if not _have_one_scale(behind):
            means, note = {name: mean for name, mean in means.items() if COLUMNS[name].unit != "px"}, MIXED_SCALES
        values |= means
    sides = sorted(set(used.values()) - {""})
    return empty._replace(photos=len(used), eyes="both" if sides[1:] else "".join(sides), values=values, note=note)


def _why_left_out(row: Row) -> str:
    if row.corrections.excluded:
        return "excluded"
    return "failed" if row.failure else "filing in doubt" if row.is_doubted else ""


def _with_good_values(row: Row, columns: list[Column]) -> _Photo:
    values, good = row.values_and_notes()[0], defaultdict[str | None, dict[str, float]](dict)
    is_good = not row.quality_reason, values.get("calibre_quality") == "good"
    for name in (column.name for column in columns if column.name in values):
        if is_good[(kind := calibre_kind(name)) is not None]:
            good[kind][name] = values[name]
    return _Photo(row, values, good)


def _chosen_eyes(photos: list[_Photo], kind: str | None, eyes: Eyes) -> list[list[_Photo]]:
    """Photos whose side is not known could be of either eye, so they count only where there are no others."""
    sides = [own for side in ("right", "left") if (own := [each for each in photos if each.row.filing.eye == side])]
    if eyes == "right" and sides:  # One eye gives all of a kind, so that its ratio fits its calibres.
        has_ratio = (own for own in sides if any(f"{kind}avr" in photo.good[kind] for photo in own))
        return [next(has_ratio, sides[0])]
    return sides or [photos]


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    if len(rows) == 1:
        return rows[0]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean([row[name] for row in rows if name in row]) for name in names}


def _have_one_scale(photos: list[_Photo]) -> bool:
    """By their pixel sizes if those are known, and else by the sizes of their retinas and anatomy."""

    def agree(sizes: list[Any], factor: float) -> bool:
        known = list(filter(None, sizes))
        return not known or bool(max(known) <= factor * min(known))

    if all(photo.values.get("pixel_size_source") in ("given", "dicom") for photo in photos):
        return agree([photo.values["pixel_size_um"] for photo in photos], _SAME_SIZE)
    return (
        agree([photo.row.result and photo.row.result.retina.diameter for photo in photos], _SAME_SIZE)
        and agree([photo.values.get("disc_fovea_px") for photo in photos], _SAME_RULER)
        and agree([photo.values.get("disc_diameter") for photo in photos], _SAME_DISC)
    )
