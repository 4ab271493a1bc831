"""The chat page. It carries all that its first paint needs."""

from uuid import UUID

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.shortcuts import render
from django.utils.crypto import salted_hmac
from django.views.decorators.http import require_safe

from chatsite.accounts.handover import at_one_local_address
from chatsite.accounts.identity import COOKIE_NAME, Caller, for_visitors, guest_key
from chatsite.chat import limits
from chatsite.chat.models import TITLE_LENGTH
from chatsite.chat.views.common import Json, own_chat, read
from chatsite.chat.views.history import QUERY_CHARACTERS, describe_history
from chatsite.chat.views.local_chats import has_local_chats_to_take
from chatsite.chat.views.outlook import describe_models
from chatsite.chat.views.phrases import phrases
from chatsite.chat.views.turns import PageForm, describe_chat
from chatsite.config import Access
from chatsite.ledger.policy import current_policy, policy_stamp


@require_safe
@for_visitors
@at_one_local_address
def chat_page(request: HttpRequest, caller: Caller, chat_id: UUID | None = None) -> HttpResponse:
    chat = chat_id and describe_chat(own_chat(caller, chat_id), read(PageForm, request.GET)["turn"])
    start = {
        "chat": chat,
        "history": describe_history(caller),
        "policy": policy_stamp(),
        "models": describe_models(current_policy()),
        "phrases": phrases(),
        "csrf_token": get_token(request),
        "message_characters": limits.MESSAGE_CHARACTERS,
        "viewer": _viewer(caller.key),
        "guest_viewer": _viewer(guest_key(request.COOKIES[COOKIE_NAME])),
    }
    lengths = {"title": TITLE_LENGTH, "query": QUERY_CHARACTERS, "system": limits.SYSTEM_PROMPT_CHARACTERS}
    context: Json = {"start": start, "chat": chat, "lengths": lengths}
    context["offers_local_chats"] = has_local_chats_to_take(request)
    return render(request, "chat/page.html", context | storage_context(caller))


def _viewer(visitor_key: str) -> str:
    """Keeps apart the drafts of people who share a browser."""
    return salted_hmac("chatsite.viewer", visitor_key, algorithm="sha256").hexdigest()[:12]


def storage_context(caller: Caller) -> Json:
    config, is_guest = settings.CHATSITE, caller.user_id is None
    return {
        "is_local": config.access is Access.LOCAL,
        "is_guest": is_guest,
        "retention_days": config.guest_retention_days if is_guest else config.account_retention_days,
    }
