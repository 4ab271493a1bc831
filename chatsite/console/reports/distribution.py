"""How the cost of a reply is spread. Every figure is exact to two significant digits."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import accumulate
from typing import NamedTuple

from django.db.models import Max, Min, Sum

from chatsite.console.dates import DAY, DateRange, next_month
from chatsite.console.models import CostBand
from chatsite.console.rollups.kinds import ReportedModel
from chatsite.console.selection import Selection

_MOST_DAILY_POINTS = 62
_EDGES = sorted({step * 10**power // 10 for power in range(19) for step in (10, 15, 20, 30, 50, 70)})


class Percentiles(NamedTuple):
    replies: int
    p50: int
    p95: int
    p99: int
    highest: int

    @classmethod
    def of(cls, counts: Mapping[int, int]) -> "Percentiles":
        """By nearest rank, from the number of replies at each cost."""
        costs = sorted(counts)
        so_far = list(accumulate(counts[cost] for cost in costs))
        ranks = (-(-so_far[-1] * percent // 100) for percent in (50, 95, 99, 100))
        return cls(so_far[-1], *(costs[bisect_left(so_far, rank)] for rank in ranks))


@dataclass(frozen=True)
class CostDistribution:
    overall: Percentiles
    by_model: dict[ReportedModel, Percentiles]
    edges: list[int]
    """One more than the histogram has columns."""
    histogram: dict[str, list[int]]


def distribution(selection: Selection) -> CostDistribution | None:
    """Of the replies that cost something."""
    by_model: defaultdict[ReportedModel, Counter[int]] = defaultdict(Counter)
    overall: Counter[int] = Counter()
    for source, band, replies in (
        selection.periods(CostBand).values_list("source", "band").annotate(Sum("replies"))
    ):
        by_model[selection.sources[source].reported_model][band] += replies
        overall[band] += replies
    if not overall:
        return None
    edges = _EDGES[bisect_right(_EDGES, min(overall)) - 1 : bisect_right(_EDGES, max(overall)) + 1]
    histogram = {str(model): [0] * (len(edges) - 1) for model in by_model}
    for model, counts in by_model.items():
        for band, replies in counts.items():
            histogram[str(model)][bisect_right(edges, band) - 1] += replies
    spreads = {model: Percentiles.of(by_model[model]) for model in sorted(by_model)}
    return CostDistribution(Percentiles.of(overall), spreads, edges, histogram)


def over_time(selection: Selection) -> tuple[str, dict[DateRange, Percentiles]]:
    """By day, or by month for a long range. Times with no replies are left out."""
    first, last = selection.day_totals().aggregate(Min("day"), Max("day")).values()
    is_daily = not first or (last - first).days < _MOST_DAILY_POINTS
    counts: defaultdict[date, Counter[int]] = defaultdict(Counter)
    bands = selection.periods(CostBand, daily=is_daily).values_list("day", "band").annotate(Sum("replies"))
    for day, band, replies in bands:
        counts[day if is_daily else day.replace(day=1)][band] += replies
    spreads = {
        DateRange(max(day, first), day if is_daily else min(last, next_month(day) - DAY)): Percentiles.of(
            counts[day]
        )
        for day in sorted(counts)
    }
    return "day" if is_daily else "month", spreads
