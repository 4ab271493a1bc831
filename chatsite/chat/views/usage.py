"""A visitor's own spending, and what their budgets have left."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta

from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat import budget_notices
from chatsite.chat.views.common import Json, spender_of
from chatsite.chat.views.costs import labelled
from chatsite.chat.views.pages import storage_context
from chatsite.ledger.budgets import standings
from chatsite.ledger.models import Charge, Status
from chatsite.ledger.policy import current_policy
from chatsite.ledger.totals import PRETEND, Total
from chatsite.time_zone import zone_label
from chatsite.upstream.events import USD

DAYS_SHOWN = 30


@dataclass
class UsageTotal:
    total: Total = field(default_factory=Total)
    replies: int = 0
    tokens: int = 0


@require_safe
@for_visitors
def usage_page(request: HttpRequest, caller: Caller) -> HttpResponse:
    today = timezone.localdate()
    dates = [today - timedelta(days=ago) for ago in reversed(range(DAYS_SHOWN))]
    days, whole = _tallies(caller, dates[0])
    context = {
        "today": days.get(today, UsageTotal()),
        "whole": whole,
        "days": sorted(days.items(), key=lambda day: day[0], reverse=True),
        "bars": _bars(dates, days, whole.total),
        "dates": dates,
        "zone": zone_label(),
        "budgets": _budgets(caller, today),
    }
    return render(request, "chat/usage.html", context | storage_context(caller))


def _tallies(caller: Caller, since: date) -> tuple[dict[date, UsageTotal], UsageTotal]:
    ended = Charge.objects.filter(visitor__key=caller.key, day__gte=since).exclude(status=Status.STREAMING)
    groups = ended.values_list("day", "provider_unit", "basis", "pretend").annotate(
        Sum("cost"), Sum("provider_cost"), Count("pk"), Sum("input_tokens"), Sum("output_tokens")
    )
    days: defaultdict[date, UsageTotal] = defaultdict(UsageTotal)
    whole = UsageTotal()
    # Apart, because a sum in dollars would hide the charges that have none.
    for has_no_dollars in (False, True):
        for day, unit, basis, pretend, cost, figure, replies, *tokens in groups.filter(
            cost__isnull=has_no_dollars
        ):
            for tally in (days[day], whole):
                tally.total.add(cost, figure, unit, basis, pretend)
                tally.replies += replies
                tally.tokens += sum(filter(None, tokens))
    return dict(days), whole


def _bars(dates: list[date], days: dict[date, UsageTotal], whole: Total) -> list[Json]:
    """In one unit, since units cannot be compared. Heights are percentages."""
    unit = next((unit for unit in (USD, PRETEND, *whole.amounts) if whole.amounts[unit]), None)
    if unit is None:
        return []
    totals = [days.get(day, UsageTotal()).total for day in dates]
    highest = max(total.amounts[unit] for total in totals)
    heights = [max(1, total.amounts[unit] * 100 // highest) for total in totals]
    return [
        {
            "day": day,
            "total": total,
            "is_empty": not total.amounts[unit],
            "height": height,
            "top": 100 - height,
        }
        for day, total, height in zip(dates, totals, heights, strict=True)
    ]


def _budgets(caller: Caller, today: date) -> list[Json]:
    policy = current_policy()
    return [
        {
            "name": budget_notices.budget_name(standing.budget),
            "left": labelled(standing.left, pretend=pretend),
            "amount": labelled(standing.budget.amount, pretend=pretend),
            "percent_left": standing.left * 100 // (standing.budget.amount or 1),
            "standing": standing,
        }
        for pretend in sorted({model.pretend for model in policy.models})
        for standing in standings(policy.budgets, spender_of(caller, None, pretend=pretend), today)
        if standing.budget.scope != standing.budget.Scope.SESSION
    ]
