"""Sessions, visitors and charges in order, a page at a time, without sorting the whole ledger."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Aggregate, Max, QuerySet, Sum

from chatsite.accounts.models import Visitor
from chatsite.console.models import SessionPart, VisitorTotal
from chatsite.console.selection import Selection
from chatsite.console.sql import sums_of
from chatsite.console.stats import ReplyStats, grouped
from chatsite.ledger.models import Charge

# Up to this many replies, adding up every session is quicker than being clever.
FEW_REPLIES = 5000


class _Order(NamedTuple):
    figure: Aggregate
    bound: str
    """A column such that no session ranks ahead of the best of its selected parts."""
    sign: str


SESSION_ORDERS = {
    "newest": _Order(Max("started_at"), "started_at", "-"),
    "oldest": _Order(Max("started_at"), "started_at", ""),
    "dearest": _Order(Sum("amount"), "reach", "-"),
    "cheapest": _Order(Sum("amount"), "amount", ""),
}
VISITOR_ORDERS = {
    "dearest": ("amount", "-"),
    "cheapest": ("amount", ""),
    "busiest": ("replies", "-"),
    "quietest": ("replies", ""),
}
CHARGE_ORDERS = {
    "newest": ("-created_at", "-id"),
    "oldest": ("created_at", "id"),
    "dearest": ("-amount", "-day", "-kind", "-id"),
    "cheapest": ("amount", "day", "kind", "id"),
}


@dataclass(frozen=True)
class SessionRow:
    id: UUID
    started_at: datetime
    visitor: Visitor | None
    models: list[str]
    stats: ReplyStats


@dataclass(frozen=True)
class VisitorRow:
    visitor: Visitor
    stats: ReplyStats


def sessions(selection: Selection, order: str, page: slice) -> list[SessionRow]:
    """Each with the sums of its selected replies only."""
    ids = _first_sessions(selection, SESSION_ORDERS[order], page.stop)[page]
    # Without the visitors' condition, which could lead SQLite to the wrong index.
    parts = selection.but(visitors=None, matches=None).parts().filter(session__in=ids)
    rows = list(selection.stats_by(parts, "session", "started_at", "visitor"))
    by_session = grouped((session, stats) for session, *_, stats in rows)
    visitors = _visitors({row[2] for row in rows})
    models: dict[UUID, set[str]] = {session: set() for session in ids}
    for session, *_, kind, _ in rows:
        models[session].add(str(kind.reported_model))
    found = {
        session: SessionRow(
            session, started_at, visitors.get(visitor), sorted(models[session]), by_session[session]
        )
        for session, started_at, visitor, *_ in rows
    }
    return [found[session] for session in ids if session in found]


def visitors(selection: Selection, order: str, page: slice) -> list[VisitorRow]:
    totals = selection.periods(VisitorTotal)
    if selection.visitors is not None:
        totals = totals.filter(visitor__in=selection.visitors)
    column, sign = VISITOR_ORDERS[order]
    ranked = totals.values("visitor").alias(figure=Sum(column)).order_by(f"{sign}figure", "visitor")
    ids = list(ranked.values_list("visitor", flat=True)[page])
    sums = totals.filter(visitor__in=ids).values_list("visitor").annotate(*sums_of(*ReplyStats._fields))
    by_visitor, people = {number: ReplyStats(*rest) for number, *rest in sums}, _visitors(set(ids))
    return [
        VisitorRow(people[each], by_visitor[each]) for each in ids if each in people and each in by_visitor
    ]


def charges(selection: Selection, order: str, page: slice) -> list[Charge]:
    if page.start >= selection.total.replies:
        return []
    entries = selection.entries(in_time_order=order in ("newest", "oldest"))
    ids = list(entries.order_by(*CHARGE_ORDERS[order]).values_list("pk", flat=True)[page])
    rows = Charge.objects.select_related("visitor__user").in_bulk(ids)
    return [rows[each] for each in ids if each in rows]


def _first_sessions(selection: Selection, order: _Order, count: int) -> list[UUID]:
    """Ranks the sessions of the most promising parts, and takes more parts until no other could get in."""
    parts = selection.parts()
    promising = parts.order_by(order.sign + order.bound, order.sign + "session")
    depth = 8 * count
    while not selection.is_of_few_sessions and selection.total.replies > FEW_REPLIES:
        edge = list(promising.values_list(order.bound, "session")[depth - 1 : depth])
        if not edge:
            break
        best = _rank(parts.filter(session__in=promising.values("session")[:depth]), order, count)
        if len(best) == count and (best[-1] >= edge[0] if order.sign else best[-1] <= edge[0]):
            return [session for _, session in best]
        depth *= 5
    return [session for _, session in _rank(parts, order, count)]


def _rank(parts: QuerySet[SessionPart], order: _Order, count: int) -> list[tuple[Any, UUID]]:
    figures = parts.values("session").annotate(figure=order.figure).values_list("figure", "session")
    return list(figures.order_by(order.sign + "figure", order.sign + "session")[:count])


def _visitors(ids: set[int]) -> dict[int, Visitor]:
    return Visitor.objects.select_related("user").in_bulk(ids)
