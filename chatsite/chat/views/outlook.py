"""The models on offer, and the most that the next message can cost."""

from dataclasses import replace

from django import forms
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.catalog.available import AvailableModel
from chatsite.catalog.rates import MILLION
from chatsite.chat import context, limits
from chatsite.chat.cost_labels import allowance_of
from chatsite.chat.views.common import Json, chats_of, read, spender_of
from chatsite.ledger.budgets import standings
from chatsite.ledger.policy import SpendingPolicy, current_policy
from chatsite.metering.holds import Quote
from chatsite.money import dollars, exact


class OutlookForm(forms.Form):
    chat = forms.UUIDField(required=False)
    after = forms.UUIDField(required=False)
    model = forms.IntegerField(required=False)
    system = forms.CharField(required=False, strip=False, max_length=limits.SYSTEM_PROMPT_CHARACTERS)
    max_tokens = forms.IntegerField(required=False, min_value=0)


@require_POST  # It changes nothing, but a system prompt does not belong in a URL.
@for_visitors
def next_message(request: HttpRequest, caller: Caller) -> JsonResponse:
    plan, policy = read(OutlookForm, request.POST), current_policy()
    if plan["chat"] and not chats_of(caller).filter(pk=plan["chat"]).exists():
        plan["chat"] = None
    outlook: Json = {"models": describe_models(policy), "is_paused": policy.is_paused}
    if model := policy.model(plan["model"] or None):
        spender = spender_of(caller, plan["chat"], pretend=model.pretend)
        tightest = next(iter(standings(policy.budgets, spender, timezone.localdate())), None)
        outlook |= {
            "hold": _hold(policy, model, plan),
            "is_unpriced": not model.rates,
            "left": tightest and exact(tightest.left),
            "allowance": allowance_of(spender, policy.budgets),
        }
    return JsonResponse(outlook)


def describe_models(policy: SpendingPolicy) -> list[Json]:
    return [
        {
            "id": model.id,
            "label": model.label,
            "prices": _prices(model),
            "pretend": model.pretend,
            "output_cap": model.output_cap,
            "preparation": model.preparation,
        }
        for model in policy.models
    ]


def _prices(model: AvailableModel) -> str:
    if not model.rates:
        return _("Price unknown")
    figures = {
        "input": dollars(model.rates.input, approximate=not model.rates.is_firm),
        "output": dollars(model.rates.output, approximate=not model.rates.is_firm),
    }
    prices = _("%(input)s in · %(output)s out") % figures
    return _("%(amount)s pretend") % {"amount": f"{prices} ·"} if model.pretend else prices


def _hold(policy: SpendingPolicy, model: AvailableModel, plan: Json) -> Json | None:
    """In dollars: for an empty message, and for each million bytes of it, so that no draft is sent here."""
    if not model.rates:
        return None
    history = context.branch(context.exchanges_of(plan["chat"]), plan["after"]) if plan["chat"] else []
    try:
        built = context.build(model, plan["system"], history, "", "", plan["max_tokens"])
    except context.DoesNotFit:
        return None
    longer = replace(built.size, most_tokens=built.size.most_tokens + MILLION)
    empty, full = (Quote(policy, model, size).hold(built.output_cap) for size in (built.size, longer))
    return {"is_firm": model.rates.is_firm, "empty": exact(empty), "per_million_bytes": exact(full - empty)}
