"""Explains one reply's cost in plain words."""

from typing import NamedTuple
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.catalog.rates import PriceSource
from chatsite.chat.cost_labels import cost_of, note_on
from chatsite.chat.views.common import own_turn
from chatsite.ledger.appraisal import usage_of
from chatsite.ledger.models import Basis, Charge, Lookup, Status
from chatsite.ledger.policy import SpendingPolicy, current_policy
from chatsite.ledger.totals import Total
from chatsite.money import dollars, exact

_SHORTEST_TIMED_MS = 500
_BASES = {
    Basis.REPORTED.value: gettext_lazy("The provider reported this figure with the reply."),
    Basis.SETTLED: gettext_lazy("The provider confirmed this figure after the reply had ended."),
    Basis.COMPUTED: gettext_lazy("The provider's token counts, multiplied by the model's prices."),
    Basis.ESTIMATED: gettext_lazy("An estimate: the provider's final figure is not known."),
    Basis.UNKNOWN: gettext_lazy("The provider gave no figure, and this model has no known price."),
}
_PRICE_SOURCES = {
    PriceSource.OPERATOR.value: gettext_lazy("Prices set by the operator."),
    PriceSource.SELF_HOSTED: gettext_lazy("This model runs on the site's own server, at no charge."),
    PriceSource.LISTED: gettext_lazy("Prices from the provider's model list."),
    PriceSource.LIBRARY: gettext_lazy("Prices from the genai-prices library."),
    PriceSource.FITTED: gettext_lazy("Prices worked out from this model's earlier charges."),
}


class CostLine(NamedTuple):
    name: str
    tokens: str
    price: str
    is_part: bool


@require_safe
@for_visitors
def explanation(request: HttpRequest, caller: Caller, chat_id: UUID, key: UUID) -> HttpResponse:
    if not (charge := own_turn(caller, chat_id, key).charge):
        raise Http404
    context = {"charge": charge, "hold": labelled(charge.hold, pretend=charge.pretend)}
    if charge.status == Status.STREAMING:
        return render(request, "chat/cost.html", context | {"is_running": True})
    return render(request, "chat/cost.html", context | _account_of(charge))


def labelled(amount: int, *, pretend: bool) -> str:
    total = Total()
    total.add(amount, None, "", Basis.COMPUTED, pretend)
    return str(total)


def model_label(charge: Charge, policy: SpendingPolicy) -> str:
    """As in the picker, unless the model is no longer on offer."""
    return next((model.label for model in policy.models if model.id == charge.model_id), charge.model_name)


def _account_of(charge: Charge) -> dict[str, object]:
    usage, policy = usage_of(charge), current_policy()
    rates = charge.rates and charge.rates.applied_to(usage, charge.created_at)
    search_fees = (rates.search or 0) * rates.searches_in(usage) if rates else 0
    was_free = not charge.was_billable
    return {
        "label": str(Total.of(charge)),
        "basis": _basis(charge),
        "exact": exact(charge.cost) if charge.cost and charge.basis != Basis.ESTIMATED else "",
        "lines": [] if was_free else _lines(charge, rates.amounts if rates else {}),
        "request_fee": dollars(rates.request) if rates and rates.request else "",
        "search_fees": dollars(search_fees) if search_fees and not was_free else "",
        "price_source": _PRICE_SOURCES.get(rates.source) if rates and not was_free else "",
        "ceiling": charge.ceiling and labelled(charge.ceiling, pretend=charge.pretend),
        "note": note_on(charge),
        "model": model_label(charge, policy),
        "is_being_looked_up": charge.lookup == Lookup.PENDING,
        "first_token_seconds": None if charge.first_token_ms is None else charge.first_token_ms / 1000,
        "tokens_per_second": _tokens_per_second(charge),
    }


def _basis(charge: Charge) -> object:
    if not charge.was_billable:
        return _("The request was refused or never sent, so it cost nothing.")
    if charge.output_bound == 0 and charge.basis == Basis.ESTIMATED:
        return _("The provider failed before it wrote anything, so this probably cost nothing.")
    return _BASES[charge.basis]


def _lines(charge: Charge, prices: dict[str, int]) -> list[CostLine]:
    mark = "≈ " if cost_of(charge)["tokens_are_estimated"] else ""

    def line(name: str, tokens: int, rate: str, part_of: str = "") -> CostLine:
        price = prices.get(part_of) if prices.get(rate) is None else prices[rate]
        return CostLine(name, f"{mark}{tokens:,}", "" if price is None else dollars(price), bool(part_of))

    kinds = [
        (_("Input"), charge.input_tokens, "input", ""),
        (_("of which cached"), charge.cached_tokens or None, "cached_input", "input"),
        (_("of which written to cache"), charge.cache_write_tokens or None, "cache_write", "input"),
        (_("Output"), charge.output_tokens, "output", ""),
        (_("of which reasoning"), charge.reasoning_tokens or None, "reasoning", "output"),
    ]
    return [line(name, tokens, rate, part_of) for name, tokens, rate, part_of in kinds if tokens is not None]


def _tokens_per_second(charge: Charge) -> int | None:
    """None unless the tokens were seen to arrive over time. A burst says nothing of the model's pace."""
    if charge.first_token_ms is None or not charge.duration_ms or not charge.output_tokens:
        return None
    writing_ms = charge.duration_ms - charge.first_token_ms
    is_burst = writing_ms < _SHORTEST_TIMED_MS or (charge.text_sizes or {}).get("deltas") == 1
    # Hidden reasoning is written before the first token, and tokens billed after a Stop come after the last.
    is_mostly_unseen = 0 < 2 * charge.delivered_tokens < charge.output_tokens
    return None if is_burst or is_mostly_unseen else round(charge.output_tokens * 1000 / writing_ms)
