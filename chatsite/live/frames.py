"""Reads the page's frames and writes ours. docs/protocol.md describes them."""

import json
from typing import Any
from uuid import UUID

import orjson
from django.utils.translation import gettext as _

from chatsite.chat import limits
from chatsite.chat.planning import NewTurn
from chatsite.chat.refusals import Refusal
from chatsite.upstream.text import storable

Frame = dict[str, Any]


def encode(frame: Frame) -> bytes:
    return orjson.dumps(frame)


def error(refusal: Refusal, chat: UUID | None = None, id: UUID | None = None) -> bytes:
    return encode({"type": "error", "code": refusal.code, "message": str(refusal), "chat": chat, "id": id})


def decode(text: str | None) -> Frame:
    if text is None:
        raise Refusal("binary_frame", _("Frames must be JSON text, and this one was binary."))
    if len(text) > limits.FRAME_CHARACTERS:
        message = _("The frame is too large: the limit is %(limit)s characters.")
        raise Refusal("frame_too_large", message % {"limit": f"{limits.FRAME_CHARACTERS:,}"})
    try:
        # Unlike orjson, this accepts half an emoji, which a browser can send.
        frame = json.loads(text)
    except (ValueError, RecursionError):
        raise Refusal("bad_frame", _("The frame is not valid JSON.")) from None
    if not isinstance(frame, dict):
        raise Refusal("bad_frame", _("The frame must be a JSON object."))
    return frame


def read_new_turn(frame: Frame) -> NewTurn:
    asked = NewTurn(
        chat=read_uuid(frame, "chat"),
        id=read_uuid(frame, "id"),
        text=_text(frame, "text", limits.MESSAGE_CHARACTERS) or "",
        after=optional_uuid(frame, "after"),
        redo=optional_uuid(frame, "redo"),
        extend=optional_uuid(frame, "continue"),
        model=_count(frame, "model"),
        system=_text(frame, "system", limits.SYSTEM_PROMPT_CHARACTERS),
        max_tokens=_count(frame, "max_tokens"),
    )
    if not (asked.text.strip() or asked.redo or asked.extend):
        raise Refusal("empty_message", _("The message is empty."))
    return asked


def read_uuid(frame: Frame, field: str) -> UUID:
    try:
        return UUID(frame[field])
    except (KeyError, ValueError, TypeError, AttributeError):
        raise Refusal("bad_frame", _("The frame's “%(field)s” must be a UUID.") % {"field": field}) from None


def optional_uuid(frame: Frame, field: str) -> UUID | None:
    return None if frame.get(field) is None else read_uuid(frame, field)


def echo(frame: Frame, field: str) -> UUID | None:
    """The id by which the page can tell which of its frames was refused."""
    try:
        return read_uuid(frame, field)
    except Refusal:
        return None


def _text(frame: Frame, field: str, limit: int) -> str | None:
    text = frame.get(field)
    if text is None:
        return None
    if not isinstance(text, str):
        raise Refusal("bad_frame", _("The frame's “%(field)s” must be text.") % {"field": field})
    if len(text) > limit:
        message = _("This text is too long: it has %(length)s characters and the limit is %(limit)s.")
        raise Refusal("too_long", message % {"length": f"{len(text):,}", "limit": f"{limit:,}"})
    return storable(text)


def _count(frame: Frame, field: str) -> int | None:
    count = frame.get(field)
    if count is None or (type(count) is int and 0 <= count < 2**31):
        return count
    raise Refusal("bad_frame", _("The frame's “%(field)s” must be a whole number.") % {"field": field})
