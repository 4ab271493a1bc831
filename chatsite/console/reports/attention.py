"""What an operator should look at first, whatever range is showing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Count, Max, Q
from django.urls import reverse

from chatsite.console.dates import DateRange, preset
from chatsite.console.links import url
from chatsite.console.reports.shifts import find_shifts
from chatsite.console.selection import Selection, charges_with_lookup
from chatsite.console.stats import Currency
from chatsite.console.wording import counted
from chatsite.ledger.alerts import budget_warnings
from chatsite.ledger.models import FINISHED, Audit
from chatsite.ledger.policy import SpendingPolicy, current_policy
from chatsite.upstream.events import Cause

_REFUSALS = {
    Cause.OUT_OF_CREDIT.value: "{provider} is out of credit. No reply has finished there since it said so.",
    Cause.BAD_KEY.value: "{provider} refuses the API key. No reply has finished there since it said so.",
}
_MOST_MODELS_NAMED = 3


@dataclass(frozen=True)
class AttentionItem:
    text: str
    action: str
    url: str
    permission: str = "ledger.view_charge"
    """That it takes to open `url`."""
    is_urgent: bool = False


def attention_items(selection: Selection) -> list[AttentionItem]:
    policy = current_policy()
    everything = Selection(selection.contents, in_every_currency=True)
    found = [
        *_refusals(everything.but(days=preset("7d"))),
        *_budgets(policy),
        *_unpriced_models(policy),
        *_missing_rates(everything),
        *_reconciliation(),
        *_shifts(Selection(selection.contents, selection.currency, days=preset("7d"))),
    ]
    return sorted(found, key=lambda item: not item.is_urgent)


def _refusals(lately: Selection) -> Iterator[AttentionItem]:
    kinds = [kind for kind in lately.kinds.values() if kind.cause in _REFUSALS]
    entries = lately.entries().filter(kind__in=[kind.id for kind in kinds])
    times = entries.values_list("kind").annotate(at=Max("created_at")).order_by("at")
    latest = {lately.kinds[kind].provider_label: (lately.kinds[kind], at) for kind, at in times}
    for provider, (kind, at) in latest.items():
        finished = [
            each.id for each in lately.but(provider=provider).kinds.values() if each.status in FINISHED
        ]
        if not lately.but(days=DateRange()).entries().filter(kind__in=finished, created_at__gt=at).exists():
            money = Currency(kind.pretend).key
            failures = url("charges", money=money, provider=provider, cause=kind.cause, range="7d")
            yield AttentionItem(
                _REFUSALS[kind.cause].format(provider=provider), "See the failures", failures, is_urgent=True
            )


def _budgets(policy: SpendingPolicy) -> Iterator[AttentionItem]:
    if policy.is_paused:
        text = "All spending is paused, so nobody can chat."
        controls = reverse("admin:ledger_controls_changelist")
        yield AttentionItem(text, "Spending controls", controls, "ledger.change_controls", is_urgent=True)
    budgets = reverse("admin:ledger_budget_changelist")
    for warning in budget_warnings():
        yield AttentionItem(str(warning), "Budgets", budgets, "ledger.view_budget", warning.is_spent)


def _unpriced_models(policy: SpendingPolicy) -> Iterator[AttentionItem]:
    if unpriced := [model for model in policy.models if model.rates is None]:
        names = ", ".join(model.label for model in unpriced[:_MOST_MODELS_NAMED])
        others = len(unpriced[_MOST_MODELS_NAMED:])
        text = (
            f"No price is known for {names}{f' and {others:,} more' if others else ''}. A reply that the "
            "provider does not price has an unknown cost, and budgets hold it at the fallback price."
        )
        form = reverse("admin:catalog_model_change", args=[unpriced[0].id])
        yield AttentionItem(text, "Set a price", form, "catalog.change_model")


def _missing_rates(everything: Selection) -> Iterator[AttentionItem]:
    in_units = [kind.id for kind in everything.kinds.values() if kind.unit not in ("", Currency().unit)]
    replies: Counter[tuple[str, str]] = Counter()
    for kind, stats in everything.stats_by(everything.day_totals().filter(kind__in=in_units)):
        replies[kind.provider_label, kind.unit] += stats.replies
    for (provider, unit), count in replies.items():
        text = (
            f"{provider} bills in {unit}, and no rate turns that into dollars: "
            f"{counted(count, 'reply is,replies are')} missing from the dollar totals."
        )
        providers = reverse("admin:catalog_provider_changelist")
        yield AttentionItem(text, "Set the unit rate", providers, "catalog.change_provider")


def _reconciliation() -> Iterator[AttentionItem]:
    if stuck := charges_with_lookup("stuck").count():
        text = f"Reconciliation is stuck: the provider has not settled {counted(stuck, 'charge')}."
        yield AttentionItem(text, "See why", url("charges", lookup="stuck"))
    differences = reverse("admin:ledger_discrepancy_changelist"), "ledger.view_discrepancy"
    still_open = Count("discrepancies", filter=Q(discrepancies__is_dismissed=False))
    for audit in Audit.objects.select_related("provider").annotate(count=still_open):
        if audit.count:
            text = f"The bill of {audit.provider} and the ledger differ on {counted(audit.count, 'call')}."
            yield AttentionItem(text, "Compare", *differences)
        if audit.problem:
            text = f"The bill of {audit.provider} could not be checked: {audit.problem}"
            yield AttentionItem(text, "Discrepancies", *differences)


def _shifts(lately: Selection) -> Iterator[AttentionItem]:
    """One for each model: a dearer token makes a dearer reply too."""
    rises = {shift.model: shift for shift in reversed(find_shifts(lately)) if shift.after > shift.before}
    for model, shift in rises.items():
        page = url("distribution", model=model.name, provider=model.provider, money=lately.currency.key)
        yield AttentionItem(str(shift), "See the distribution", page)
