"""The models on offer, and what the next message should cost."""

from decimal import ROUND_UP

from django import forms
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.catalog.available import AvailableModel
from chatsite.chat import context, limits
from chatsite.chat.budget_notices import allowance_of
from chatsite.chat.refusals import Refusal
from chatsite.chat.views.common import Json, chats_of, read, spender_of
from chatsite.ledger import tokens
from chatsite.ledger.budgets import Spender, Standing, standings
from chatsite.ledger.policy import SpendingPolicy, current_policy, policy_stamp
from chatsite.metering import lengths
from chatsite.metering.holds import FEWEST_OUTPUT_TOKENS, PromptSize, Quote
from chatsite.money import dollars, rounded

_PROSE = "Most drafts are ordinary sentences, much like this one. "


class OutlookForm(forms.Form):
    chat = forms.UUIDField(required=False)
    after = forms.UUIDField(required=False)
    model = forms.IntegerField(required=False)
    system = forms.CharField(required=False, strip=False, max_length=limits.SYSTEM_PROMPT_CHARACTERS)
    max_tokens = forms.IntegerField(required=False, min_value=0)
    # Its size is all that the draft tells the server.
    draft_bytes = forms.IntegerField(required=False, min_value=0, max_value=2**31)


@require_POST  # It changes nothing, but a system prompt does not belong in a URL.
@for_visitors
def next_message(request: HttpRequest, caller: Caller) -> JsonResponse:
    plan, policy = read(OutlookForm, request.POST), current_policy()
    if plan["chat"] and not chats_of(caller).filter(pk=plan["chat"]).exists():
        plan["chat"] = None
    outlook: Json = {"models": describe_models(policy), "is_paused": policy.is_paused}
    outlook["is_blocked"] = bool((visitor := caller.find_visitor()) and visitor.is_blocked)
    if model := policy.model(plan["model"] or None):
        spender = spender_of(caller, plan["chat"], pretend=model.pretend)
        outlook |= _forecast(policy, model, spender, plan)
        outlook["allowance"] = allowance_of(spender, policy.budgets)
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


def _forecast(policy: SpendingPolicy, model: AvailableModel, spender: Spender, plan: Json) -> Json:
    history = context.branch(context.exchanges_of(plan["chat"]), plan["after"]) if plan["chat"] else []
    try:
        built = context.build(model, plan["system"], history, "", "", plan["max_tokens"])
    except Refusal:
        return {"forecast": ""}
    quote = Quote(policy, model, _with_draft(built.size, plan["draft_bytes"] or 0))
    found = standings(policy.budgets, spender, timezone.localdate())
    has_room = quote.affordable_cap(fewest := min(built.output_cap, FEWEST_OUTPUT_TOKENS), found) == fewest
    return {
        "forecast": _in_words(model, quote, built.output_cap, found),
        "has_room_under": policy_stamp() if has_room else None,
    }


def _in_words(model: AvailableModel, quote: Quote, output_cap: int, found: list[Standing]) -> str:
    """The likely cost, and the most only when a budget is near."""
    if not model.rates:
        return _("Next reply: no price is known for this model yet")
    cap = quote.affordable_cap(output_cap, found) or output_cap
    if not (most := quote.hold(cap).worst):
        return _("Next reply: free")
    length = lengths.whole_reply(lengths.past_replies(model.id), 0, cap + quote.reasoning_bound)
    figures = {"likely": f"${rounded(quote.cost(length), 2)}", "most": f"${rounded(most, 2, ROUND_UP)}"}
    if model.pretend:
        figures = {name: _("%(amount)s pretend") % {"amount": each} for name, each in figures.items()}
    if cap < output_cap or any(each.is_low or most > each.left for each in found):
        return _("Next reply: about %(likely)s, at most %(most)s") % figures
    return _("Next reply: about %(likely)s") % figures


def _with_draft(size: PromptSize, draft_bytes: int) -> PromptSize:
    draft = tuple(count * draft_bytes // len(_PROSE) for count in tokens.measure(_PROSE))
    return PromptSize(tokens.add([size.text, draft]), size.messages, size.most_tokens + draft_bytes)
