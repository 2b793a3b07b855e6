"""Puts a study's visits in order. They are all numbers or all dates, as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from defnet_deploy.errors import DefnetError

_NUMBER = r"-?\d+(?:[.,]\d+)?"
_YEAR_FIRST = r"(\d{4})[-_./](\d\d?)[-_./](\d\d?)"
_YEAR_LAST = r"(\d\d?)[-_./](\d\d?)[-_./](\d{4})"
_DATE_AS_A_NUMBER = r"(?!(?:19|20)\d\d(?:0[1-9]|1[0-2]))\d{3,4}(?:19|20)\d\d"
_REMEDY = "write dates as year-month-day, such as 2026-03-31"
_TIME = r"(?:[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M|Z)?)?"
_WITH_MONTHS_NAME = "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"
IN_A_NAME = r"\d{4}[-_.]\d\d?[-_.]\d\d?|\d\d?[-_.]\d\d?[-_.]\d{4}|\d+(?:\.\d+)?"
"""Matches a visit within a file's name."""


class Visit(NamedTuple):
    order: float
    label: str
    """A date as year-month-day, or a number as it was written."""


NO_VISIT = Visit(0, "")


def read_visits(texts: Iterable[str]) -> dict[str, Visit]:
    """Raises for one that is neither, for a mixture, and for dates whose day and month could be either way round."""
    texts = sorted(set(texts))
    numbers = {text: float(text.replace(",", ".")) for text in texts if re.fullmatch(_NUMBER, text)}
    if doubtful := [text for text in numbers if re.fullmatch(_DATE_AS_A_NUMBER, text)]:
        raise DefnetError(f"the visit {doubtful[0]} seems to be a date with its year last; {_REMEDY}")
    if len(numbers) == len(texts):
        labels = {number: text.replace(",", ".") for text, number in reversed(numbers.items())}
        return {text: Visit(number, labels[number]) for text, number in numbers.items()}
    is_day_first = _is_day_first(texts)
    dates = {text: _date(text, is_day_first) for text in texts if text not in numbers}
    if numbers:
        raise DefnetError(f"the visits mix numbers and dates, such as {min(numbers)} and {min(dates)}; use one kind")
    return {text: Visit(day.toordinal(), day.isoformat()) for text, day in dates.items()}


def _is_day_first(texts: list[str]) -> bool:
    """A day over 12 settles it for all."""
    found = {text: (int(it[1]), int(it[2])) for text in texts if (it := re.fullmatch(_YEAR_LAST + _TIME, text))}
    day_first, month_first = (any(numbers[place] > 12 for numbers in found.values()) for place in (0, 1))
    doubtful = [text for text, (first, second) in found.items() if first != second]
    if day_first and month_first:
        raise DefnetError(f"some dates have their day first, and others their month; {_REMEDY}")
    if doubtful and not (day_first or month_first):
        raise DefnetError(f"the date {doubtful[0]} could have its day or its month first; {_REMEDY}")
    return day_first


def _date(text: str, is_day_first: bool) -> date:
    with suppress(ValueError):
        if found := re.fullmatch(_YEAR_FIRST + _TIME, text):
            return date(int(found[1]), int(found[2]), int(found[3]))
        if found := re.fullmatch(_YEAR_LAST + _TIME, text):
            day, month = (found[1], found[2]) if is_day_first else (found[2], found[1])
            return date(int(found[3]), int(month), int(day))
    for layout in _WITH_MONTHS_NAME:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-,./ ]+", " ", text), layout).date()
    raise DefnetError(f"the visit {text!r} is neither a number nor a date with its whole year, such as 2026-03-31")
