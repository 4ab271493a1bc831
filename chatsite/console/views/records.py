"""The pages of one session, one visitor and one charge."""

from itertools import accumulate
from typing import TypeVar
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat, Turn
from chatsite.console import charts, reading
from chatsite.console.dates import preset
from chatsite.console.links import Links
from chatsite.console.models import Reading
from chatsite.console.reports import ranking
from chatsite.console.reports.growth import SessionCosts, breakdown
from chatsite.console.rollups.entries import CostSplit
from chatsite.console.selection import LedgerContents, Selection
from chatsite.console.views.base import ConsoleView, Context
from chatsite.console.views.dashboard import spend_chart
from chatsite.ledger.budgets import Spender, Standing, standings
from chatsite.ledger.models import Budget, Charge, ChatSession
from chatsite.ledger.policy import current_policy
from chatsite.ledger.totals import session_totals

Record = TypeVar("Record", bound=Model)

_REPLIES_PER_PAGE = 50
_MOST_COLUMNS = 120


class SessionDetailView(ConsoleView):
    name, title = "session", "Chat session"

    def get(self, request: HttpRequest, object_id: str) -> HttpResponse:
        session = _found(ChatSession.objects.select_related("visitor__user"), object_id)
        replies = Paginator(session.charges.order_by("pk"), _REPLIES_PER_PAGE).get_page(
            request.GET.get("page")
        )
        contents = LedgerContents.load()
        costs = breakdown(session.pk, contents)
        context = {
            "title": str(session),
            "session": session,
            "total": session_totals([session.pk])[session.pk],
            "contents": contents,
            "breakdown": costs,
            "by_currency": [(each, _growth_charts(each)) for each in costs.by_currency],
            "replies": replies,
            "is_deleted": not Chat.objects.filter(pk=session.pk).exists(),
        }
        return self.show(context | self._words(session, list(replies)))

    def _words(self, session: ChatSession, charges: list[Charge]) -> Context:
        is_reading, turns = _asks_to_read(self.request), {}
        if is_reading:
            reading.log_reading(self.request, Reading.Part.MESSAGES, [session.pk])
            turns = {turn.charge_id: turn for turn in Turn.objects.filter(charge__in=charges)}
        titles = reading.titles_of([session.pk]) if is_reading else reading.titles(self.request, [session.pk])
        rows = [(charge, turns.get(charge.pk)) for charge in charges]
        return {"chat_title": titles.get(session.pk), "is_reading": is_reading, "rows": rows}


class ChargeDetailView(ConsoleView):
    name, title = "charge", "Charge"
    needs_totals = False

    def get(self, request: HttpRequest, object_id: str) -> HttpResponse:
        charge = _found(Charge.objects.select_related("visitor__user"), object_id)
        if is_reading := _asks_to_read(request):
            reading.log_reading(request, Reading.Part.ERROR, [charge.session_id])
        return self.show({"title": str(charge), "charge": charge, "is_reading": is_reading})


class VisitorDetailView(ConsoleView):
    name, title = "visitor", "Visitor"

    def get(self, request: HttpRequest, object_id: str) -> HttpResponse:
        visitor = _found(Visitor.objects.select_related("user"), object_id)
        selection = _selection_of(visitor, request.GET.get("money"))
        currency = selection.currency
        links = Links(request, {"visitor": visitor.pk, "money": currency.key})
        lately = selection.but(days=preset("30d"))
        may_see_sessions = request.user.has_perm("ledger.view_chatsession")
        rows = ranking.sessions(selection, "dearest", slice(0, 10)) if may_see_sessions else []
        titles = reading.titles(request, [row.id for row in rows])
        context = {
            "title": str(visitor),
            "visitor": visitor,
            "selection": selection,
            "currency": currency,
            "links": links,
            "lately": lately.total,
            "other_currencies": [
                (other, stats, f"?{urlencode({'money': other.key})}")
                for other, stats in selection.other_currencies()
            ],
            "sessions": [(row, titles.get(row.id)) for row in rows],
            "standings": _standings(visitor, currency.pretend),
        }
        return self.show(context | spend_chart(lately, links))

    def post(self, request: HttpRequest, object_id: str) -> HttpResponse:
        if not request.user.has_perm("accounts.change_visitor"):
            raise PermissionDenied
        visitor = _found(Visitor.objects.all(), object_id)
        visitor.is_blocked = "block" in request.POST
        outcome = "is blocked, and their replies are stopped" if visitor.is_blocked else "can chat again"
        with transaction.atomic():
            visitor.save(update_fields=["is_blocked"])
            note = "Blocked." if visitor.is_blocked else "Unblocked."
            admin.site.get_model_admin(Visitor).log_change(request, visitor, note)
        messages.success(request, f"{visitor} {outcome}.")
        return redirect(request.get_full_path())


def _found(rows: QuerySet[Record], key: str) -> Record:
    try:
        return get_object_or_404(rows, pk=key)
    except (ValueError, ValidationError) as error:
        raise Http404 from error


def _asks_to_read(request: HttpRequest) -> bool:
    if "read" in request.GET and not reading.may_read(request):
        raise PermissionDenied
    return "read" in request.GET


def _growth_charts(costs: SessionCosts) -> dict[str, charts.Chart]:
    if not costs.amount or len(costs.replies) == 1:
        return {}
    size = -(-len(costs.replies) // _MOST_COLUMNS)
    groups = [costs.replies[start : start + size] for start in range(0, len(costs.replies), size)]
    names = [f"Reply {each[0].number}" + (f" to {each[-1].number}" if size > 1 else "") for each in groups]
    columns = [
        charts.ChartColumn(str(group[0].number), name) for group, name in zip(groups, names, strict=True)
    ]
    parts = {
        name: [sum(getattr(each.split, name) for each in group if each.split) for group in groups]
        for name in CostSplit._fields
    } | {"not split": [sum(each.amount for each in group if not each.split) for group in groups]}
    so_far = list(accumulate(sum(each.amount for each in group) for group in groups))
    write = costs.currency.write
    return {
        "each": charts.stacked(columns, {name: each for name, each in parts.items() if any(each)}, write),
        "total": charts.lines(columns, {"total so far": so_far}, write),
    }


def _selection_of(visitor: Visitor, money: str | None) -> Selection:
    """In the money asked for, or else the first that the visitor has replies in."""
    contents = LedgerContents.load()
    choices = [Selection(contents, currency, visitors=[visitor.pk]) for currency in contents.currencies]
    choices.sort(key=lambda each: each.currency.key != money)
    return next((each for each in choices if each.total.replies), choices[0])


def _standings(visitor: Visitor, pretend: bool) -> list[Standing]:
    personal = (Budget.Scope.VISITOR, Budget.Scope.GUEST)
    budgets = [budget for budget in current_policy().budgets if budget.scope in personal]
    # Any address marks the spender as a guest.
    spender = Spender(visitor.pk, "guest" if visitor.is_guest else "", None, pretend)
    return standings(budgets, spender, timezone.localdate())
