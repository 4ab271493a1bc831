"""A visitor's chats as files, with their costs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice, starmap
from uuid import UUID

import orjson
from django.db.models import Expression
from django.db.models.functions import Length
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.text import slugify
from django.utils.translation import gettext as _
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat import notices
from chatsite.chat.models import Chat, Turn
from chatsite.chat.open_blocks import closed
from chatsite.chat.views.common import Json, own_chat, read
from chatsite.chat.views.tree import Tree
from chatsite.chat.views.turns import PageForm, words_of
from chatsite.downloads import download
from chatsite.ledger.models import Charge, ChatSession, Status
from chatsite.ledger.totals import Total, session_totals
from chatsite.money import exact_or_none
from chatsite.upstream.sources import CitedSource

_SESSIONS_PER_BATCH = 50
_ROWS_PER_BATCH = 200
_CHARACTERS_PER_BATCH = 500_000
_BYTES_PER_PIECE = 2**17
_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<>&$~]")

# The ids of a turn and of its charge, either of which may be missing, and the length of the turn's text.
Entry = tuple[int | None, int | None, int | None]
Pair = tuple[Turn | None, Charge | None]


@require_safe
@for_visitors
def as_markdown(request: HttpRequest, caller: Caller, chat_id: UUID) -> StreamingHttpResponse:
    chat = own_chat(caller, chat_id)
    paragraphs = _markdown(chat, read(PageForm, request.GET)["through"])
    pieces = _gathered(_separated(map(str.encode, paragraphs), b"\n\n"), [b"\n"])
    return download(request, pieces, f"{_file_name(chat)}.md", "text/markdown; charset=utf-8")


@require_safe
@for_visitors
def as_json(request: HttpRequest, caller: Caller, chat_id: UUID) -> StreamingHttpResponse:
    chat = own_chat(caller, chat_id)
    return download(request, _gathered(_documents([chat.pk])), f"{_file_name(chat)}.json", "application/json")


@require_safe
@for_visitors
def everything(request: HttpRequest, caller: Caller) -> StreamingHttpResponse:
    """Deleted chats are included, as the charges that are all that is left of them."""
    sessions = ChatSession.objects.filter(visitor__key=caller.key).order_by("created_at")
    documents = _documents(list(sessions.values_list("pk", flat=True)))
    return download(request, _gathered([b"["], documents, [b"]\n"]), "chats.json", "application/json")


def _file_name(chat: Chat) -> str:
    return slugify(chat.title, allow_unicode=True) or "chat"


def _gathered(*parts: Iterable[bytes]) -> Iterator[bytes]:
    """Each piece of a download costs a change of thread, so small ones are joined."""
    piece = bytearray()
    for each in chain(*parts):
        piece += each
        if len(piece) >= _BYTES_PER_PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _separated(items: Iterable[bytes], separator: bytes) -> Iterator[bytes]:
    for number, item in enumerate(items):
        yield separator + item if number else item


def _text_length(path: str = "") -> Expression:
    return Length(f"{path}prompt") + Length(f"{path}answer") + Length(f"{path}reasoning")


def _load(entries: Iterable[Entry]) -> Iterator[Pair]:
    """Each entry's rows, with little text in memory at once."""
    batch, characters = [], 0
    for turn_id, charge_id, length in entries:
        batch.append((turn_id, charge_id))
        characters += length or 0
        if characters >= _CHARACTERS_PER_BATCH or len(batch) == _ROWS_PER_BATCH:
            yield from _load_batch(batch)
            batch, characters = [], 0
    yield from _load_batch(batch)


def _load_batch(ids: list[tuple[int | None, int | None]]) -> Iterator[Pair]:
    # With `select_related` the two would refer to each other, and stay until the garbage collector ran.
    turns = Turn.objects.in_bulk([turn_id for turn_id, _charge_id in ids])
    charges = Charge.objects.in_bulk([charge_id for _turn_id, charge_id in ids])
    return ((turns.get(turn_id), charges.get(charge_id)) for turn_id, charge_id in ids)


def _markdown(chat: Chat, through: UUID | None) -> Iterator[str]:
    """The branch that is showing."""
    yield f"# {' '.join(chat.title.splitlines())}"
    yield _("Total, on every branch: %(total)s") % {"total": session_totals([chat.pk])[chat.pk]}
    if chat.system_prompt:
        yield from (f"## {_('System prompt')}", closed(chat.system_prompt))
    showing = set(Tree(chat).branch(through))
    entries = chat.turns.order_by("pk").values_list("key", "pk", "charge", _text_length())
    for turn, charge in _load(entry[1:] for entry in entries if entry[0] in showing):
        if turn:
            yield from _paragraphs(turn, charge)


def _paragraphs(turn: Turn, charge: Charge | None) -> Iterator[str]:
    yield from (f"## {_('You')}", closed(turn.prompt), f"## {turn.model_name}")
    if turn.answer:
        yield closed(turn.answer)
    if turn.sources:
        yield from (f"**{_('Sources')}**", "\n".join(map(_source_line, turn.sources)))
    if charge and charge.status != Status.STREAMING:
        yield _footnote(turn, charge)


def _source_line(source: CitedSource) -> str:
    url, title = source["url"], _MARKDOWN_SIGN.sub(r"\\\g<0>", source["title"])
    link = f"[{title}](<{url}>)" if title else f"<{url}>"
    return f"- [{source['number']}] {link if url else title}"


def _footnote(turn: Turn, charge: Charge) -> str:
    counts = {"input": charge.input_tokens or 0, "output": charge.output_tokens or 0}
    tokens = _("%(input)s in · %(output)s out") % counts
    parts = (str(Total.of(charge)), tokens, charge.basis, notices.ending(turn, charge))
    return f"*{' · '.join(filter(None, parts))}*"


def _documents(session_ids: list[UUID]) -> Iterator[bytes]:
    """A JSON object for each session, with commas between them. Every branch is included."""
    for start in range(0, len(session_ids), _SESSIONS_PER_BATCH):
        batch = session_ids[start : start + _SESSIONS_PER_BATCH]
        chats, totals = Chat.objects.in_bulk(batch), session_totals(batch)
        entries = _entries_of(batch)
        # Small chats share their queries.
        pairs = _load(chain(*(entries[id] for id in batch)))
        for id in batch:
            if id != session_ids[0]:
                yield b",\n"
            heading = {"id": id, **_heading(chats.get(id)), "total": str(totals[id])}
            yield from _document(heading, filter(None, starmap(_record, islice(pairs, len(entries[id])))))


def _entries_of(session_ids: list[UUID]) -> dict[UUID, list[Entry]]:
    """Turns that this site did not pay for come first."""
    unpaid = Turn.objects.filter(chat__in=session_ids, charge=None).order_by("pk")
    charges = Charge.objects.filter(session__in=session_ids).order_by("pk")
    entries = defaultdict(list)
    for id, turn_id, charge_id, length in chain(
        unpaid.values_list("chat", "pk", "charge", _text_length()),
        charges.values_list("session", "turn", "pk", _text_length("turn__")),
    ):
        entries[id].append((turn_id, charge_id, length))
    return entries


def _document(heading: Json, turns: Iterable[Json]) -> Iterator[bytes]:
    """The heading with a list of turns, laid out as if it had been written in one go."""
    yield _indented(heading).removesuffix(b"\n}") + b',\n  "turns": ['
    ending = b"]\n}"
    for piece in _separated(((b"\n" + _indented(turn)).replace(b"\n", b"\n    ") for turn in turns), b","):
        yield piece
        ending = b"\n  ]\n}"
    yield ending


def _indented(value: Json) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2)


def _record(turn: Turn | None, charge: Charge | None) -> Json:
    if not turn:
        return _figures(charge) if charge else {}
    facts = {"created_at": turn.created_at, "model": turn.model_name, "status": turn.status}
    return words_of(turn) | (_figures(charge) if charge else facts)


def _heading(chat: Chat | None) -> Json:
    if not chat:
        return {"deleted": True}
    return {
        "title": chat.title,
        "pinned": chat.is_pinned,
        "system_prompt": chat.system_prompt,
        "leaf": chat.leaf,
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
        **{name: exact_or_none(amount) for name, amount in amounts.items()},
        "provider_unit": charge.provider_unit or None,
        "pretend": charge.pretend,
    }
