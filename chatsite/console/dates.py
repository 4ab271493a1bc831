"""Ranges of days in the site's time zone, and dates as people type them."""

import contextlib
import unicodedata
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from django.utils import timezone

DAY = timedelta(days=1)
PRESETS = {
    "today": "Today",
    "yesterday": "Yesterday",
    "7d": "7 days",
    "30d": "30 days",
    "month": "This month",
    "last-month": "Last month",
    "all": "All time",
}
_YEARS = range(1970, 2200)
_SEPARATORS = str.maketrans(dict.fromkeys("-/.,年月日", " "))
_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


class DateRange(NamedTuple):
    """Both ends are included. A missing end is open."""

    first: date | None = None
    last: date | None = None

    def __str__(self) -> str:
        if self.first and self.last:
            ends = dict.fromkeys(map(spelled, (self.first, self.last)))
            return " to ".join(ends)
        if self.first:
            return f"From {spelled(self.first)}"
        return f"Up to {spelled(self.last)}" if self.last else "All time"

    @property
    def previous(self) -> "DateRange | None":
        """As many days, just before."""
        if not (self.first and self.last):
            return None
        return DateRange(self.first - (self.last - self.first) - DAY, self.first - DAY)

    def on_days(self) -> dict[str, date]:
        ends = {"day__gte": self.first, "day__lte": self.last}
        return {lookup: day for lookup, day in ends.items() if day}

    def on_times(self, field: str = "created_at") -> dict[str, datetime]:
        ends = {f"{field}__gte": self.first, f"{field}__lt": self.last and self.last + DAY}
        return {lookup: start_of(day) for lookup, day in ends.items() if day}


def preset(name: str) -> DateRange:
    today = timezone.localdate()
    last_month = today.replace(day=1) - DAY
    return {
        "today": DateRange(today, today),
        "yesterday": DateRange(today - DAY, today - DAY),
        "7d": DateRange(today - 6 * DAY, today),
        "30d": DateRange(today - 29 * DAY, today),
        "month": DateRange(today.replace(day=1), today),
        "last-month": DateRange(last_month.replace(day=1), last_month),
        "all": DateRange(),
    }[name]


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, timezone.get_default_timezone())


def next_month(day: date) -> date:
    return (day.replace(day=1) + 31 * DAY).replace(day=1)


def spelled(day: date) -> str:
    return f"{day.day} {day:%b %Y}"


def parse_day(text: str) -> date:
    words = " ".join(unicodedata.normalize("NFKC", text).translate(_SEPARATORS).lower().split())
    if words in ("today", "yesterday"):
        return timezone.localdate() - (words == "yesterday") * DAY
    readings = set()
    for pattern in ("%Y%m%d",) if words.isdigit() and len(words) == 8 else _FORMATS:
        with contextlib.suppress(ValueError):
            readings.add(datetime.strptime(words, pattern).date())  # noqa: DTZ007
    if len(readings) > 1:
        either = " or ".join(map(spelled, sorted(readings)))
        raise ValueError(f"“{text}” could be {either}. Write the year first, as in {min(readings)}.")
    if not readings:
        raise ValueError(f"“{text}” is not a date. Write year, month and day, as in {timezone.localdate()}.")
    if (day := readings.pop()).year not in _YEARS:
        raise ValueError(f"“{text}” is outside the years {_YEARS[0]} to {_YEARS[-1]}.")
    return day
