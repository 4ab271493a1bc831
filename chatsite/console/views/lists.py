"""The lists of sessions, visitors and charges."""

from typing import Any

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from chatsite.console import reading
from chatsite.console.filters import QueryParams
from chatsite.console.reports import ranking
from chatsite.console.selection import Selection
from chatsite.console.views.base import ReportListView
from chatsite.ledger.models import Budget, Charge
from chatsite.ledger.totals import session_totals


class SessionListView(ReportListView):
    name, title = "sessions", "Chat sessions"
    orders = tuple(ranking.SESSION_ORDERS)
    rank = staticmethod(ranking.sessions)

    def describe(self, selection: Selection, rows: list[ranking.SessionRow]) -> list[Any]:
        """Adds each one's title, and its whole total where the selection leaves some of that out."""
        ids = [row.id for row in rows]
        titles, totals = reading.titles(self.request, ids), session_totals(ids)
        described = []
        for row in rows:
            whole = str(totals[row.id]) if row.id in totals else ""
            is_whole = whole == str(selection.currency.total(row.stats))
            described.append((row, titles.get(row.id), "" if is_whole else whole))
        return described


class VisitorListView(ReportListView):
    name, title = "visitors", "Visitors"
    orders = tuple(ranking.VISITOR_ORDERS)
    rank = staticmethod(ranking.visitors)

    def describe(self, selection: Selection, rows: list[ranking.VisitorRow]) -> list[Any]:
        budgets = list(Budget.objects.filter(visitor__in=[row.visitor for row in rows]))
        return [(row, [each for each in budgets if each.visitor_id == row.visitor.pk]) for row in rows]


class ChargeListView(ReportListView):
    name, title = "charges", "Charges"
    orders = tuple(ranking.CHARGE_ORDERS)
    rank = staticmethod(ranking.charges)

    def get(self, request: HttpRequest) -> HttpResponseBase:
        words = QueryParams(request.GET.dict()).text("q")
        named = (
            list(Charge.objects.filter(generation_id=words).values_list("pk", flat=True)[:2]) if words else []
        )
        return redirect("admin:ledger_charge_change", *named) if len(named) == 1 else super().get(request)
