"""Spend over time, and where the month is heading."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

from django.db.models import Min, Sum
from django.utils import timezone

from chatsite.console.dates import DAY, DateRange, next_month, preset, start_of
from chatsite.console.selection import Selection
from chatsite.console.stats import ReplyStats
from chatsite.ledger.models import Budget
from chatsite.ledger.policy import current_policy

_MOST_DAILY_COLUMNS = 125
_MOST_WEEKLY_COLUMNS = 106


@dataclass(frozen=True)
class Timeline:
    step: str
    """day, week or month."""
    columns: list[DateRange]
    amounts: dict[str, list[int]]
    """Of each model, column by column."""


@dataclass(frozen=True)
class MonthForecast:
    spent: ReplyStats
    projected: int
    budget: int | None
    """The most that the site's budgets allow in this month."""

    @property
    def is_over(self) -> bool:
        return self.budget is not None and self.projected > self.budget


def timeline(selection: Selection) -> Timeline:
    daily: defaultdict[str, Counter[date]] = defaultdict(Counter)
    rows = selection.parts() if selection.is_of_few_sessions else selection.day_totals()
    for day, kind, amount in rows.filter(amount__gt=0).values_list("day", "kind").annotate(Sum("amount")):
        daily[str(selection.kinds[kind].reported_model)][day] += amount
    step, columns = _columns(*_ends(selection.days, {day for days in daily.values() for day in days}))
    place = {column.first: number for number, column in enumerate(columns)}
    amounts = {model: [0] * len(columns) for model in daily}
    for model, days in daily.items():
        for day, amount in days.items():
            amounts[model][place.get(_step_start(day, step), 0)] += amount
    return Timeline(step, columns, amounts)


def this_month(selection: Selection) -> MonthForecast:
    """Continues the month's average so far, counted from the first day that the site was used."""
    now, today = timezone.now(), timezone.localdate()
    first, end = today.replace(day=1), next_month(today)
    spent = selection.but(days=preset("month")).total
    first_use = selection.but(days=DateRange()).day_totals().aggregate(day=Min("day"))["day"] or today
    elapsed = max(now - start_of(max(first, first_use)), DAY)
    second = timedelta(seconds=1)
    projected = spent.amount + spent.amount * ((start_of(end) - now) // second) // (elapsed // second)
    is_whole_site = selection.currency.is_dollars and not (selection.model or selection.provider)
    return MonthForecast(spent, projected, _site_budget((end - first).days) if is_whole_site else None)


def _site_budget(days: int) -> int | None:
    budgets = (budget for budget in current_policy().budgets if budget.scope == Budget.Scope.SITE)
    return min(
        (each.amount * (days if each.period == Budget.Period.DAY else 1) for each in budgets), default=None
    )


def _ends(days: DateRange, used: set[date]) -> tuple[date, date]:
    """A long or open range is drawn only as far as it has spending."""
    if days.first and days.last and (days.last - days.first).days < _MOST_DAILY_COLUMNS:
        return days.first, days.last
    fallback = days.last or days.first or timezone.localdate()
    return min(used, default=fallback), max(used, default=fallback)


def _columns(first: date, last: date) -> tuple[str, list[DateRange]]:
    length = (last - first).days
    step = "day" if length < _MOST_DAILY_COLUMNS else "week" if length < 7 * _MOST_WEEKLY_COLUMNS else "month"
    columns = []
    while first <= last:
        start = _step_start(first, step)
        following = next_month(start) if step == "month" else start + (7 if step == "week" else 1) * DAY
        columns.append(DateRange(first, min(last, following - DAY)))
        first = following
    return step, columns


def _step_start(day: date, step: str) -> date:
    if step == "week":
        return day - day.weekday() * DAY
    return day.replace(day=1) if step == "month" else day
