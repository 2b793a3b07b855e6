"""Measurements under their columns' names, with notes on those that cannot be told."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.analysis.features import FEATURES, Feature, Subject
from defnet_deploy.analysis.measurements import Measurements
from defnet_deploy.analysis.notes import Code, Note
from defnet_deploy.analysis.regions import Region
from defnet_deploy.analysis.segments import Segments


@dataclass
class Findings:
    values: dict[str, Any] = field(default_factory=dict)
    """Only those that can be told."""
    notes: list[Note] = field(default_factory=list)

    def __or__(self, other: "Findings") -> "Findings":
        return Findings(self.values | other.values, list(dict.fromkeys((*self.notes, *other.notes))))


def features_of(prefix: str, region: str = "") -> Iterator[tuple[str, Feature]]:
    """The columns of one class, or of all vessels if `prefix` is empty, each with its feature."""
    for feature in FEATURES:
        if (prefix or not feature.of_a_class) and (not region or feature.is_regional):
            parts = prefix or "vessel" * (feature.name == "density"), feature.name, region
            yield "_".join(filter(None, parts)), feature


def measure_shapes(subject: Subject, prefix: str = "", region: str = "") -> Findings:
    found, name = Findings(), CLASSES.get(prefix, "vessels")
    for column, feature in features_of(prefix, region):
        if (value := feature.of(subject)) is not None:
            found.values[column] = value
        elif subject.layout or not feature.of_a_class:  # The want of a disc has its own note.
            lacking = feature.lacking if subject.has_vessels else "too few"
            place = f" in the {region} region" if region else ""
            found.notes.append(Note(Code.NO_SHAPE, f"{lacking} {name}{place}"))
    return found


def measure_vessels(segments: Segments) -> Measurements:
    values = measure_shapes(Subject(segments, Region(segments.field), None)).values
    return Measurements(*(values.get(column) for column, _ in features_of("")))  # type: ignore[arg-type]
