"""Sorts the measured columns under headings, so that a long summary can be read."""

from typing import NamedTuple

from defnet_deploy.analysis.classes import CLASSES
from defnet_deploy.analysis.regions import REGIONS
from defnet_deploy.reporting.cohort import Cohort, is_calibre
from defnet_deploy.reporting.summaries import Summary
from defnet_deploy.results.columns import COLUMNS, Column

_POSITIONS = ("_x", "_y")


class Topic(NamedTuple):
    title: str
    is_regional: bool = False


_VESSELS, _CALIBRES, _SCALE = Topic("All vessels"), Topic("Calibres"), Topic("Disc and scale")
_OF_CLASSES = {prefix: Topic(name.capitalize()) for prefix, name in CLASSES.items()}
_OF_REGIONS = {region: Topic(region.replace("_", " ").title(), is_regional=True) for region in REGIONS}
_IN_ORDER = (_VESSELS, _CALIBRES, *_OF_CLASSES.values(), _SCALE, *_OF_REGIONS.values())


def summaries_by_topic(cohort: Cohort, names: tuple[str, ...]) -> dict[Topic, dict[Column, Summary]]:
    """Leaves out the columns and topics that have no value."""
    topics: dict[Topic, dict[Column, Summary]] = {topic: {} for topic in _IN_ORDER}
    for column in (COLUMNS[name] for name in names if not name.endswith(_POSITIONS)):
        if column.is_measured and column.type is not str and (summary := Summary.of(cohort.column(column.name))):
            topics[_topic_of(column.name)][column] = summary
    return {topic: summaries for topic, summaries in topics.items() if summaries}


def _topic_of(column: str) -> Topic:
    if regional := next((topic for region, topic in _OF_REGIONS.items() if column.endswith(region)), None):
        return regional
    if is_calibre(column):
        return _CALIBRES
    if column.startswith(("disc_", "pixel_size")):
        return _SCALE
    return _OF_CLASSES.get(column.partition("_")[0], _VESSELS)
