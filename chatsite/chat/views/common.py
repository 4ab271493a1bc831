"""Finds what a request names, among what its caller owns, and reads its input."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404

from chatsite.accounts.identity import Caller
from chatsite.chat.models import Chat, Turn
from chatsite.ledger.budgets import Spender

Json = dict[str, Any]


def chats_of(caller: Caller) -> QuerySet[Chat]:
    return Chat.objects.filter(visitor__key=caller.key)


def own_chat(caller: Caller, chat_id: UUID) -> Chat:
    return get_object_or_404(chats_of(caller), pk=chat_id)


def own_turn(caller: Caller, chat_id: UUID, key: UUID) -> Turn:
    return get_object_or_404(turns_of(own_chat(caller, chat_id)), key=key)


def turns_of(chat: Chat) -> QuerySet[Turn]:
    return chat.turns.select_related("charge").order_by("pk")


def spender_of(caller: Caller, chat_id: UUID | None, *, pretend: bool) -> Spender:
    visitor = caller.find_visitor()
    return Spender(visitor.pk if visitor else None, caller.address, chat_id, pretend)


def read(form_class: type[forms.Form], data: Mapping[str, Any]) -> Json:
    form = form_class(data)
    if not form.is_valid():
        raise BadRequest(form.errors.as_text())
    return form.cleaned_data
