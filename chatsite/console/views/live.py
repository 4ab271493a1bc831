from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from chatsite.console.filters import QueryParams
from chatsite.console.reports.live import live_replies
from chatsite.console.selection import LedgerContents
from chatsite.console.views.base import ConsoleView
from chatsite.ledger.models import Charge, Interruption
from chatsite.ledger.stops import request_stop


class LiveView(ConsoleView):
    name, title = "live", "Live"
    needs_totals = False

    def get(self, request: HttpRequest) -> HttpResponse:
        context = {"live": live_replies(), "contents": LedgerContents.load()}
        return (
            render(request, "console/live_rows.html", context)
            if "rows" in request.GET
            else self.show(context)
        )

    def post(self, request: HttpRequest) -> HttpResponse:
        if not request.user.has_perm("console.stop_replies"):
            raise PermissionDenied
        charges = Charge.objects.filter(pk=QueryParams(request.POST.dict()).number("stop", 2**63 - 1) or 0)
        if request_stop(charges, Interruption.OPERATOR):
            admin.site.get_model_admin(Charge).log_change(request, charges.get(), "Stopped.")
            messages.success(request, "The reply is stopped.")
        else:
            messages.info(request, "That reply had already ended.")
        return redirect("admin:live")
