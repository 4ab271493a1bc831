"""Budgets and the spending controls in the admin."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.contrib.admin.models import CHANGE, LogEntry
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.formats import date_format

from chatsite import slips
from chatsite.catalog.models import Provider
from chatsite.fields import SlipCheckingForm
from chatsite.ledger import correction_admin  # noqa: F401 - registers its page
from chatsite.ledger.audits import has_list
from chatsite.ledger.budgets import heavy_payers, period_of, reserved_on_site
from chatsite.ledger.models import Basis, Budget, Controls, Discrepancy
from chatsite.ledger.policy import current_policy
from chatsite.ledger.totals import Total
from chatsite.money import dollars
from chatsite.time_zone import zone_label


@admin.register(Budget)
class BudgetAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["payer", "limit", "kind", "used", "resets"]
    list_select_related = ["visitor__user"]
    ordering = ["-scope", "period"]
    fields = ["scope", "visitor", "period", "amount", "counts"]
    autocomplete_fields = ["visitor"]

    @admin.display(description="applies to", ordering="scope")
    def payer(self, budget: Budget) -> str:
        return str(budget.visitor or budget.get_scope_display().capitalize())

    @admin.display(description="amount", ordering="amount")
    def limit(self, budget: Budget) -> str:
        return f"{dollars(budget.amount)} {budget.get_period_display()}"

    @admin.display(description="counts")
    def kind(self, budget: Budget) -> str:
        return "Likely cost" if budget.is_allowance else "Worst case"

    @admin.display(description="used")
    def used(self, budget: Budget) -> str:
        parts = []
        for pretend, label in ((False, ""), (True, " pretend")):
            if heavy := heavy_payers(budget, timezone.localdate(), pretend=pretend, least=0, limit=1):
                (spent,) = heavy.values()
                share = f" ({spent * 100 // budget.amount}%)" if budget.amount else ""
                parts.append(f"{dollars(spent)}{label}{share}")
        is_shared = budget.scope == Budget.Scope.SITE or budget.visitor_id
        return ("" if is_shared else "up to ") + " · ".join(parts) if parts else dollars(0)

    @admin.display(description=f"resets ({zone_label()})")
    def resets(self, budget: Budget) -> str:
        return date_format(period_of(budget, timezone.localdate())[1], "MONTH_DAY_FORMAT") + ", 00:00"

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        columns = (self.payer, self.limit, self.kind, self.used, self.resets, _origin)
        unstored = [budget for budget in current_policy().budgets if budget.pk is None]
        implied = [[column(budget) for column in columns] for budget in unstored]
        context = {"title": "Budgets", "implied_budgets": implied, "zone": zone_label()}
        return super().changelist_view(request, context | _reservations() | (extra_context or {}))


def _reservations() -> dict[str, object]:
    today = timezone.localdate()
    since = min((period_of(budget, today)[0] for budget in current_policy().budgets), default=None)
    reserved = Total()
    for pretend in (False, True) if since else ():
        reserved.add(reserved_on_site(since or today, pretend=pretend), None, "", Basis.COMPUTED, pretend)
    return {"reserved": reserved, "since": since} if any(reserved.amounts.values()) else {}


def _origin(budget: Budget) -> str:
    if budget.scope == Budget.Scope.SITE and settings.CHATSITE.daily_budget is not None:
        return "CHATSITE_DAILY_BUDGET"
    return "Default for a site open to guests; add a daily budget to replace it"


class ControlsForm(SlipCheckingForm):
    slip_checks = {"fallback_input": slips.in_price, "fallback_output": slips.in_price}


@admin.register(Controls)
class ControlsAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form = ControlsForm
    fieldsets = [
        (None, {"fields": ["is_paused"]}),
        (
            "Conservative price",
            {
                "fields": ["fallback_input", "fallback_output", "confirm_amounts"],
                "description": "Budgets count a model at this price for as long as its own is unknown. "
                "Keep it above the most expensive model that you offer.",
            },
        ),
    ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:ledger_controls_change", Controls.objects.get_or_create(pk=1)[0].pk)

    def changeform_view(
        self, request: HttpRequest, object_id: Any = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        context = {"title": "Spending controls", "subtitle": None, "show_save_and_continue": False}
        return super().changeform_view(request, object_id, form_url, context)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Controls | None = None) -> bool:
        return False


@admin.register(Discrepancy)
class DiscrepancyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """What the last `reconcile` found on the provider's bill."""

    list_display = ["generation_id", "provider", "called_at", "billed", "in_the_ledger", "state"]
    list_display_links = None
    list_select_related = ["audit__provider", "charge"]
    search_fields = ["generation_id"]
    ordering = ["is_dismissed", "-called_at"]
    actions = ["dismiss", "reopen"]

    @admin.display(ordering="audit__provider__name")
    def provider(self, found: Discrepancy) -> str:
        return found.audit.provider.name

    @admin.display(ordering="is_dismissed")
    def state(self, found: Discrepancy) -> str:
        return "dismissed" if found.is_dismissed else "open"

    @admin.action(description="Dismiss selected discrepancies", permissions=["dismiss"])
    def dismiss(self, request: HttpRequest, chosen: QuerySet[Discrepancy]) -> None:
        self._mark(request, chosen, "Dismissed", is_dismissed=True)

    @admin.action(description="Reopen selected discrepancies", permissions=["dismiss"])
    def reopen(self, request: HttpRequest, chosen: QuerySet[Discrepancy]) -> None:
        self._mark(request, chosen, "Reopened", is_dismissed=False)

    def _mark(
        self, request: HttpRequest, chosen: QuerySet[Discrepancy], verb: str, *, is_dismissed: bool
    ) -> None:
        assert request.user.pk
        LogEntry.objects.log_actions(request.user.pk, chosen, CHANGE, f"{verb}.")
        count = chosen.update(is_dismissed=is_dismissed)
        self.message_user(request, f"{verb} {count:,} discrepanc{pluralize(count, 'y,ies')}.")

    def get_actions(self, request: HttpRequest) -> dict[str, Any]:
        # A deleted one would be back after the next check.
        return {name: each for name, each in super().get_actions(request).items() if name in self.actions}

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        providers = Provider.objects.filter(Q(is_enabled=True) | Q(audit__isnull=False)).order_by("name")
        checks = [
            (each, getattr(each, "audit", None), has_list(each)) for each in providers.select_related("audit")
        ]
        context = {
            "title": "Calls that differ from the provider's bill",
            "checks": checks,
            "is_all_checked": checks and all(audit and not audit.problem for _, audit, _ in checks),
        }
        return super().changelist_view(request, context)

    def has_dismiss_permission(self, request: HttpRequest) -> bool:
        return super().has_change_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Discrepancy | None = None) -> bool:
        return False
