"""A visitor's chats as files, with their costs."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from uuid import UUID

import orjson
from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat import notices
from chatsite.chat.models import Chat, Turn
from chatsite.chat.views.common import Json, own_chat, turns_of
from chatsite.chat.views.tree import Tree
from chatsite.ledger.models import Charge, ChatSession, Status
from chatsite.ledger.totals import Total, session_totals
from chatsite.money import exact

_SESSIONS_PER_BATCH = 50


@require_safe
@for_visitors
def as_markdown(request: HttpRequest, caller: Caller, chat_id: UUID) -> HttpResponse:
    chat = own_chat(caller, chat_id)
    headers = _saved_as(f"{_file_name(chat)}.md")
    return HttpResponse("\n\n".join(_markdown(chat)) + "\n", "text/markdown; charset=utf-8", headers=headers)


@require_safe
@for_visitors
def as_json(request: HttpRequest, caller: Caller, chat_id: UUID) -> HttpResponse:
    chat = own_chat(caller, chat_id)
    return HttpResponse(
        _documents([chat.pk]), "application/json", headers=_saved_as(f"{_file_name(chat)}.json")
    )


@require_safe
@for_visitors
def everything(request: HttpRequest, caller: Caller) -> StreamingHttpResponse:
    """Deleted chats are included, as the charges that are all that is left of them."""
    sessions = ChatSession.objects.filter(visitor__key=caller.key).order_by("created_at")
    ids = list(sessions.values_list("pk", flat=True))

    async def pieces() -> AsyncIterator[bytes]:
        yield b"["
        for start in range(0, len(ids), _SESSIONS_PER_BATCH):
            batch = await sync_to_async(_documents)(ids[start : start + _SESSIONS_PER_BATCH])
            yield (b",\n" if start else b"") + batch
        yield b"]\n"

    # Django would gzip each piece by itself, and Chromium keeps only the first of those.
    headers = _saved_as("chats.json") | {"Content-Encoding": "identity"}
    return StreamingHttpResponse(pieces(), content_type="application/json", headers=headers)


def _file_name(chat: Chat) -> str:
    return slugify(chat.title, allow_unicode=True) or "chat"


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": content_disposition_header(True, name) or ""}


def _markdown(chat: Chat) -> Iterator[str]:
    """The branch that is showing."""
    yield f"# {chat.title}"
    yield _("Total, on every branch: %(total)s") % {"total": session_totals([chat.pk])[chat.pk]}
    if chat.system_prompt:
        yield from (f"## {_('System prompt')}", chat.system_prompt)
    showing = set(Tree(chat).branch())
    for turn in turns_of(chat):
        if turn.key in showing:
            yield from (f"## {_('You')}", turn.prompt, f"## {turn.model_name}")
            yield from filter(None, (turn.answer, _footnote(turn)))


def _footnote(turn: Turn) -> str:
    charge = turn.charge
    if not charge or charge.status == Status.STREAMING:
        return ""
    counts = {"input": charge.input_tokens or 0, "output": charge.output_tokens or 0}
    tokens = _("%(input)s in · %(output)s out") % counts
    parts = (str(Total.of(charge)), tokens, charge.basis, notices.ending(turn, charge))
    return f"*{' · '.join(filter(None, parts))}*"


def _documents(session_ids: list[UUID]) -> bytes:
    """A JSON object for each session, with commas between them. Every branch is included."""
    chats, totals = Chat.objects.in_bulk(session_ids), session_totals(session_ids)
    turns: defaultdict[UUID, list[Json]] = defaultdict(list)
    for charge in Charge.objects.filter(session__in=session_ids).select_related("turn").order_by("pk"):
        words = _words(charge.turn) if hasattr(charge, "turn") else {}
        turns[charge.session_id].append(words | _figures(charge))
    for turn in Turn.objects.filter(chat__in=session_ids, charge=None).order_by("-pk"):
        facts = {"created_at": turn.created_at, "model": turn.model_name, "status": turn.status}
        turns[turn.chat_id].insert(0, _words(turn) | facts)
    documents = (
        {"id": id, **_heading(chats.get(id)), "total": str(totals[id]), "turns": turns[id]}
        for id in session_ids
    )
    return b",\n".join(orjson.dumps(document, option=orjson.OPT_INDENT_2) for document in documents)


def _heading(chat: Chat | None) -> Json:
    if not chat:
        return {"deleted": True}
    return {
        "title": chat.title,
        "pinned": chat.is_pinned,
        "system_prompt": chat.system_prompt,
        "leaf": chat.leaf,
    }


def _words(turn: Turn) -> Json:
    return {
        "id": turn.key,
        "parent": turn.parent,
        "prompt": turn.prompt,
        "answer": turn.answer,
        "reasoning": turn.reasoning,
    }


def _figures(charge: Charge) -> Json:
    amounts = {"cost_usd": charge.cost, "ceiling_usd": charge.ceiling, "provider_cost": charge.provider_cost}
    return {
        "created_at": charge.created_at,
        "model": charge.model_name,
        "status": charge.status,
        "input_tokens": charge.input_tokens,
        "cached_tokens": charge.cached_tokens,
        "output_tokens": charge.output_tokens,
        "reasoning_tokens": charge.reasoning_tokens,
        "basis": charge.basis,
        **{name: None if amount is None else exact(amount) for name, amount in amounts.items()},
        "provider_unit": charge.provider_unit or None,
        "pretend": charge.pretend,
    }
