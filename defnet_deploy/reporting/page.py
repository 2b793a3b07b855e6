"""Gathers what the report shows. Its size does not grow with the number of photos."""

import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from defnet_deploy.analysis.quality import Quality
from defnet_deploy.files import write_atomically
from defnet_deploy.hardware import available_cores
from defnet_deploy.reporting.previews import preview
from defnet_deploy.results.folder import ResultsFolder
from defnet_deploy.results.naming import REPORT_FILE, output_path
from defnet_deploy.results.records import Record, Result, Run
from defnet_deploy.results.table import measured
from defnet_deploy.text import printable

_PREVIEWS = 12
_FAILURES_LISTED = 100
_BINS = 24


@dataclass(frozen=True)
class Distribution:
    name: str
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
    picture: str | None


def write_report(folder: ResultsFolder, run: Run, records: list[Record]) -> Path:
    done = [(record, record.result) for record in records if record.result]
    failures = defaultdict(list)
    for record in records:
        if record.failure:
            failures[record.failure.cause].append((printable(record.image), printable(record.failure.detail)))

    def card(record: Record, result: Result) -> Card:
        photo = Path(run.input, record.image)
        picture = preview(photo, record.file_state, folder.path / output_path("mask", result.stem), result)
        return Card(printable(record.image), result.quality, picture)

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
    page = templates.get_template("report.html.jinja").render(
        run=run,
        source=printable(run.input),
        total=len(records),
        done=len(done),
        reasons=reasons,
        failures=sorted(failures.items(), key=lambda item: -len(item[1])),
        failures_listed=_FAILURES_LISTED,
        backends=sorted({result.backend for _, result in done}),
        distributions=_distributions([result for _, result in done], run),
        galleries={"The poorest photos": cards[: len(poorest)], "A sample of the rest": cards[len(poorest) :]},
    )
    write_atomically(folder.path / REPORT_FILE, page.encode())
    return folder.path / REPORT_FILE


def _distributions(results: list[Result], run: Run) -> list[Distribution]:
    columns: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for result in results:
        values = {"quality_score": result.quality.score, "fov_diameter": result.retina.diameter}
        for name, value in (values | measured(result, run)).items():
            columns[name][bool(result.quality.reason)].append(value)

    distributions = []
    for name, (good, poor) in columns.items():
        edges = np.histogram_bin_edges(good + poor, _BINS, (0, 1) if name == "quality_score" else None)
        good_counts, poor_counts = (np.histogram(group, edges)[0].tolist() for group in (good, poor))
        distributions.append(
            Distribution(name, edges.tolist(), good_counts, poor_counts, float(np.median(good + poor)))
        )
    return distributions
