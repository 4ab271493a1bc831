"""The models on offer, and the most that the next message can cost."""

from django import forms
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.catalog.offers import Offer
from chatsite.catalog.rates import MILLION
from chatsite.chat import context, limits
from chatsite.chat.summaries import allowance_of
from chatsite.chat.views.common import Json, chats_of, read, spender_of
from chatsite.ledger.budgets import standings
from chatsite.ledger.terms import Terms, current_terms
from chatsite.money import dollars, exact


class Plan(forms.Form):
    chat = forms.UUIDField(required=False)
    after = forms.UUIDField(required=False)
    model = forms.IntegerField(required=False)
    system = forms.CharField(required=False, strip=False, max_length=limits.SYSTEM_PROMPT_CHARACTERS)
    max_tokens = forms.IntegerField(required=False, min_value=0)


@require_POST  # It changes nothing, but a system prompt does not belong in a URL.
@for_visitors
def next_message(request: HttpRequest, caller: Caller) -> JsonResponse:
    plan, terms = read(Plan, request.POST), current_terms()
    if plan["chat"] and not chats_of(caller).filter(pk=plan["chat"]).exists():
        plan["chat"] = None
    outlook: Json = {"models": describe_models(terms), "is_paused": terms.is_paused}
    if offer := terms.offer(plan["model"] or None):
        spender = spender_of(caller, plan["chat"], pretend=offer.pretend)
        tightest = next(iter(standings(terms.budgets, spender, timezone.localdate())), None)
        outlook |= {
            "hold": _hold(terms, offer, plan),
            "is_unpriced": not offer.rates,
            "left": tightest and exact(tightest.left),
            "allowance": allowance_of(spender, terms.budgets),
        }
    return JsonResponse(outlook)


def describe_models(terms: Terms) -> list[Json]:
    return [
        {
            "id": offer.id,
            "label": offer.label,
            "prices": _prices(offer),
            "pretend": offer.pretend,
            "output_cap": offer.output_cap,
            "preparation": offer.preparation,
        }
        for offer in terms.offers
    ]


def _prices(offer: Offer) -> str:
    if not offer.rates:
        return _("Price unknown")
    figures = {
        "input": dollars(offer.rates.input, approximate=not offer.rates.is_firm),
        "output": dollars(offer.rates.output, approximate=not offer.rates.is_firm),
    }
    prices = _("%(input)s in · %(output)s out") % figures
    return _("%(amount)s pretend") % {"amount": f"{prices} ·"} if offer.pretend else prices


def _hold(terms: Terms, offer: Offer, plan: Json) -> Json | None:
    """In dollars: for an empty message, and for each million bytes of it, so that no draft is sent here."""
    if not offer.rates:
        return None
    history = context.branch(context.exchanges_of(plan["chat"]), plan["after"]) if plan["chat"] else []
    cap = min(offer.output_cap, plan["max_tokens"] or offer.output_cap)
    try:
        built = context.build(offer, plan["system"], history, "", "", cap)
    except context.DoesNotFit:
        return None
    rates = terms.rates_to_hold(offer)
    return {
        "is_firm": offer.rates.is_firm,
        "empty": exact(rates.bound(built.prompt.most_tokens, built.output_cap)),
        "per_million_bytes": exact(rates.bound(MILLION, 0) - rates.bound(0, 0)),
    }
