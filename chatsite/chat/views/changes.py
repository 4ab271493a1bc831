"""What a visitor can change in their chats, other than by sending a message."""

from uuid import UUID

from django import forms
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat.deletion import delete_chats
from chatsite.chat.models import TITLE_LENGTH, Chat
from chatsite.chat.signals import chat_changed
from chatsite.chat.views.common import chats_of, own_chat, own_turn, read
from chatsite.chat.views.tree import Tree
from chatsite.chat.views.turns import describe_chat


class RenameForm(forms.Form):
    title = forms.CharField(max_length=TITLE_LENGTH)


class PinForm(forms.Form):
    pinned = forms.BooleanField(required=False)


@require_POST
@for_visitors
def rename(request: HttpRequest, caller: Caller, chat_id: UUID) -> JsonResponse:
    chat = own_chat(caller, chat_id)
    title = " ".join(read(RenameForm, request.POST)["title"].split())
    Chat.objects.filter(pk=chat.pk).update(title=title)
    return _announce(caller, chat_id, title=title)


@require_POST
@for_visitors
def pin(request: HttpRequest, caller: Caller, chat_id: UUID) -> JsonResponse:
    chat = own_chat(caller, chat_id)
    is_pinned = read(PinForm, request.POST)["pinned"]
    Chat.objects.filter(pk=chat.pk).update(is_pinned=is_pinned)
    return _announce(caller, chat_id, pinned=is_pinned)


@require_POST
@for_visitors
def show_branch(request: HttpRequest, caller: Caller, chat_id: UUID, key: UUID) -> JsonResponse:
    chat = own_turn(caller, chat_id, key).chat
    chat.leaf = Tree(chat).branch(key)[-1]
    Chat.objects.filter(pk=chat.pk).update(leaf=chat.leaf)
    return JsonResponse(describe_chat(chat, key))


@require_POST
@for_visitors
def delete(request: HttpRequest, caller: Caller, chat_id: UUID) -> JsonResponse:
    delete_chats(Chat.objects.filter(pk=own_chat(caller, chat_id).pk))
    return _announce(caller, chat_id, deleted=True)


@for_visitors
def delete_everything(request: HttpRequest, caller: Caller) -> HttpResponse:
    if request.method != "POST":
        return render(request, "chat/delete_all.html", {"count": chats_of(caller).count()})
    delete_chats(chats_of(caller))
    _announce(caller, None, deleted=True)
    response = redirect("new-chat")
    response["Clear-Site-Data"] = '"storage"'  # Unsent drafts.
    return response


def _announce(caller: Caller, chat_id: UUID | None, **news: object) -> JsonResponse:
    """Tell every open tab, and answer with the same news. No chat means all of them."""
    frame = {"chat": chat_id and str(chat_id), **news}
    chat_changed.send(Chat, visitor_key=caller.key, frame=frame)
    return JsonResponse(frame)
