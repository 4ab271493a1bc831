"""Notices when a model's finished replies begin to cost more, or less, than they did."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from operator import attrgetter
from typing import NamedTuple

from chatsite.console.dates import DAY, DateRange, spelled
from chatsite.console.rollups.kinds import ReportedModel
from chatsite.console.selection import Selection
from chatsite.console.stats import Currency, ReplyStats, grouped
from chatsite.ledger.models import FINISHED

WINDOW_DAYS = 7
FEWEST_REPLIES = 20
SMALLEST_RATIO = 1.25
_STANDARD_ERRORS = 4
# A long range is searched only at its end: older shifts are history, not news.
_MOST_DAYS_SEARCHED = 92


class _Measure(NamedTuple):
    name: str
    count: Callable[[ReplyStats], int]
    scale: int
    spread: float
    """How much one reply usually differs from the mean, as a share of it. Generous, since the
    replies of one long chat are all dear together."""
    is_explained: Callable[[ReplyStats, ReplyStats], bool] = lambda before, after: False


def _is_only_a_new_mix(before: ReplyStats, after: ReplyStats) -> bool:
    """At steady prices, cost grows by a factor between those of the input and of the output."""
    cost = after.amount / before.amount
    input_ = after.input_tokens / max(1, before.input_tokens)
    output = after.output_tokens / max(1, before.output_tokens)
    return min(input_, output) <= cost <= max(input_, output)


_MEASURES = (
    _Measure("per million tokens", attrgetter("tokens"), 1_000_000, 1.0, _is_only_a_new_mix),
    _Measure("per reply", attrgetter("replies"), 1, 4.0),
)


@dataclass(frozen=True)
class CostShift:
    model: ReportedModel
    measure: str
    since: date
    before: int
    after: int
    currency: Currency

    def __str__(self) -> str:
        direction = "rose" if self.after > self.before else "fell"
        change = abs(self.after / self.before - 1)
        before, after = self.currency.write(self.before), self.currency.write(self.after)
        return (
            f"The cost {self.measure} of {self.model} {direction} by {change:.0%} "
            f"around {spelled(self.since)}, from {before} to {after}."
        )


def find_shifts(selection: Selection) -> list[CostShift]:
    """For each model and measure, the day whose next week differs most from the week before it."""
    last = selection.day_totals().order_by("-day").values_list("day", flat=True).first()
    if last is None:
        return []
    first = max(selection.days.first or date.min, last - _MOST_DAYS_SEARCHED * DAY)
    finished = [kind.id for kind in selection.kinds.values() if kind.status in FINISHED and kind.unit]
    rows = (
        selection.but(days=DateRange(first - WINDOW_DAYS * DAY, last)).day_totals().filter(kind__in=finished)
    )
    sums = grouped(
        ((kind.reported_model, day), stats) for day, kind, stats in selection.stats_by(rows, "day")
    )
    by_model: defaultdict[ReportedModel, dict[date, ReplyStats]] = defaultdict(dict)
    for (model, day), stats in sorted(sums.items()):
        by_model[model][day] = stats
    shifts = []
    for model, days in by_model.items():
        windows = [
            (day, _week(days, day - WINDOW_DAYS * DAY), _week(days, day)) for day in days if day >= first
        ]
        for measure in _MEASURES:
            if clearest := max(_changes(windows, measure), default=None):
                shifts.append(CostShift(model, measure.name, *clearest[1:], selection.currency))
    return shifts


def _week(days: dict[date, ReplyStats], first: date) -> ReplyStats:
    return ReplyStats.sum(filter(None, (days.get(first + offset * DAY) for offset in range(WINDOW_DAYS))))


def _changes(
    windows: list[tuple[date, ReplyStats, ReplyStats]], measure: _Measure
) -> Iterator[tuple[float, date, int, int]]:
    """Those too large to be chance, each behind its size in standard errors."""
    for day, *sides in windows:
        if all(side.replies >= FEWEST_REPLIES and measure.count(side) for side in sides):
            before, after = (side.amount * measure.scale // measure.count(side) for side in sides)
            size = abs(math.log(after / before)) if before and after else 0
            error = measure.spread * math.sqrt(sum(1 / side.replies for side in sides))
            is_large = size >= max(_STANDARD_ERRORS * error, math.log(SMALLEST_RATIO))
            if is_large and not measure.is_explained(*sides):
                yield size / error, day, before, after
