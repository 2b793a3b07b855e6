"""Gathers what the report shows. Its size does not grow with the number of photos."""

import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from defnet_deploy.analysis.quality import Quality
from defnet_deploy.hardware import available_cores
from defnet_deploy.reporting.previews import Preview, preview
from defnet_deploy.results.columns import measured
from defnet_deploy.results.custody import Custody
from defnet_deploy.results.records import Record, Result, Run
from defnet_deploy.text import printable

_PREVIEWS = 12
_FAILURES_LISTED = 100
_BINS = 24
_CHARTS = {
    "quality_score": "Quality score",
    "gradable_share": "Gradable share of the retina",
    "fov_diameter": "Field of view (pixels across)",
    "disc_diameter": "Optic disc (pixels across)",
    "crae_px": "Central artery equivalent (pixels)",
    "crve_px": "Central vein equivalent (pixels)",
    "crae_um": "Central artery equivalent (µm)",
    "crve_um": "Central vein equivalent (µm)",
    "avr": "Artery-to-vein ratio",
    "width_px": "Vessel width (pixels)",
    "width_um": "Vessel width (µm)",
    "vessel_density": "Vessel density",
    "artery_density": "Artery density",
    "vein_density": "Vein density",
    "fractal_dimension": "Fractal dimension",
    "artery_fractal_dimension": "Fractal dimension of arteries",
    "vein_fractal_dimension": "Fractal dimension of veins",
    "tortuosity": "Tortuosity",
    "artery_tortuosity": "Tortuosity of arteries",
    "vein_tortuosity": "Tortuosity of veins",
}


@dataclass(frozen=True)
class Distribution:
    name: str
    title: str
    edges: list[float]
    good: list[int]
    poor: list[int]
    median: float

    @property
    def tallest(self) -> int:
        return max(map(sum, zip(self.good, self.poor, strict=True)))


@dataclass(frozen=True)
class Card:
    name: str
    quality: Quality
    preview: Preview | None


def render_page(custody: Custody, run: Run, records: list[Record], unprocessed: int) -> str:
    done = [(record, record.result) for record in records if record.result and not record.problem]
    failures = defaultdict(list)
    for record in records:
        if problem := record.problem:
            failures[problem.cause].append((printable(record.image), printable(problem.detail)))

    by_frequency = sorted(failures.items(), key=lambda item: -len(item[1]))

    def card(record: Record, result: Result) -> Card:
        pictures = preview(Path(run.input, record.image), record, result, custody)
        return Card(printable(record.image), result.quality, pictures)

    ranked = sorted(done, key=lambda pair: pair[1].quality.score)
    reasons = Counter(result.quality.reason for _, result in done if result.quality.reason)
    poorest = ranked[: min(_PREVIEWS, reasons.total())]
    rest = ranked[len(poorest) :]
    sample = random.Random(0).sample(rest, min(_PREVIEWS, len(rest)))
    with ThreadPoolExecutor(available_cores()) as pool:
        cards = list(pool.map(lambda pair: card(*pair), poorest + sample))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template("report.html.jinja").render(
        run=run,
        source=printable(run.input),
        total=len(records),
        done=len(done),
        unprocessed=unprocessed,
        unmeasured=sum(not result.is_measured(run) for _, result in done),
        edited=sum(bool(result.edit) for _, result in done),
        borderless=sum(not result.retina.has_rim for _, result in done),
        duplicates=len(digests := [record.digest for record, _ in done if record.digest]) - len(set(digests)),
        versions=sorted({result.version for _, result in done if result.version}),
        reasons=reasons,
        failures=by_frequency,
        failure_counts=[(cause, len(photos)) for cause, photos in by_frequency],
        with_avr=sum(bool(result.classes and result.classes.avr and not result.quality.reason) for _, result in done),
        failures_listed=_FAILURES_LISTED,
        backends=sorted({result.backend for _, result in done}),
        distributions=_distributions([result for _, result in done], run),
        galleries={"The poorest photos": cards[: len(poorest)], "A sample of the rest": cards[len(poorest) :]},
    )


def _distributions(results: list[Result], run: Run) -> list[Distribution]:
    columns: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for result in results:
        values = {"quality_score": result.quality.score, "fov_diameter": result.retina.diameter}
        if result.quality.gradable_share is not None:
            values["gradable_share"] = result.quality.gradable_share
        for name, value in (values | measured(result, run)).items():
            columns[name][bool(result.quality.reason)].append(value)

    distributions = []
    for name in filter(columns.__contains__, _CHARTS):
        good, poor = columns[name]
        edges = np.histogram_bin_edges(good + poor, _BINS, (0, 1) if name == "quality_score" else None)
        good_counts, poor_counts = (np.histogram(group, edges)[0].tolist() for group in (good, poor))
        distributions.append(
            Distribution(name, _CHARTS[name], edges.tolist(), good_counts, poor_counts, float(np.median(good + poor)))
        )
    return distributions
