"""A chat's turns as the page shows them, a page at a time."""

from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat import notices
from chatsite.chat.cost_labels import cost_of
from chatsite.chat.models import Chat, Turn
from chatsite.chat.views.common import Json, own_chat, own_turn, read, turns_of
from chatsite.chat.views.costs import model_label
from chatsite.chat.views.tree import Tree
from chatsite.config import Access
from chatsite.ledger.models import Status
from chatsite.ledger.policy import SpendingPolicy, current_policy
from chatsite.ledger.totals import session_totals

TURNS_PER_PAGE = 20


class PageForm(forms.Form):
    """A page is around `turn`, next to `before` or `after`, or else at the end of its branch."""

    turn = forms.UUIDField(required=False)
    before = forms.UUIDField(required=False)
    after = forms.UUIDField(required=False)
    # Any turn of the branch that the tab shows, which may not be the one that was chosen last.
    through = forms.UUIDField(required=False)


@require_safe
@for_visitors
def branch(request: HttpRequest, caller: Caller, chat_id: UUID) -> JsonResponse:
    return JsonResponse(describe_chat(own_chat(caller, chat_id), **read(PageForm, request.GET)))


@require_safe
@for_visitors
def one_turn(request: HttpRequest, caller: Caller, chat_id: UUID, key: UUID) -> JsonResponse:
    return JsonResponse(_describe_turn(own_turn(caller, chat_id, key), current_policy()))


def describe_chat(
    chat: Chat,
    turn: UUID | None = None,
    before: UUID | None = None,
    after: UUID | None = None,
    through: UUID | None = None,
) -> Json:
    tree, policy = Tree(chat), current_policy()
    keys = tree.branch(through or turn or before or after)
    shown = turns_of(chat).filter(key__in=_page_of(keys, turn, before, after))
    return {
        "id": chat.pk,
        "title": chat.title,
        "pinned": chat.is_pinned,
        "total": str(session_totals([chat.pk])[chat.pk]),
        "leaf": chat.leaf,
        "last": keys[-1] if keys else None,
        "choices": {
            "model": chat.model_id or 0,
            "system": chat.system_prompt,
            "max_tokens": chat.max_output_tokens or 0,
        },
        "turns": [_describe_turn(each, policy) | {"siblings": tree.siblings(each.key)} for each in shown],
    }


def _page_of(keys: list[UUID], turn: UUID | None, before: UUID | None, after: UUID | None) -> list[UUID]:
    if after in keys:
        return keys[keys.index(after) + 1 :][:TURNS_PER_PAGE]
    if before in keys:
        keys = keys[: keys.index(before)]
    elif turn in keys:
        keys = keys[: max(keys.index(turn) + TURNS_PER_PAGE // 2, TURNS_PER_PAGE)]
    return keys[-TURNS_PER_PAGE:]


def words_of(turn: Turn) -> Json:
    return {
        "id": turn.key,
        "parent": turn.parent,
        "prompt": turn.prompt,
        "answer": turn.answer,
        "reasoning": turn.reasoning,
        "sources": turn.sources or [],
    }


def _describe_turn(turn: Turn, policy: SpendingPolicy) -> Json:
    charge = turn.charge
    return words_of(turn) | {
        "reasoning_ms": turn.reasoning_ms,
        "model": model_label(charge, policy) if charge else turn.model_name,
        "status": turn.status,
        "notice": notices.ending(turn, charge),
        # The provider's words are for the operator, which on a local site the visitor is.
        "detail": charge.detail if charge and settings.CHATSITE.access is Access.LOCAL else "",
        "trimmed": turn.trimmed,
        "lowered_cap": turn.lowered_cap,
        "cost": cost_of(charge) if charge and turn.status != Status.STREAMING else None,
    }
