"""Builds each protocol's request, and adapts it to a provider that refuses a field."""

import re
from collections.abc import Sequence

from .endpoint import Endpoint, Message, PriceLimit, Request
from .events import Cause, Failure
from .profiles import MAX_COMPLETION_TOKENS, MAX_TOKENS, Protocol
from .text import storable
from .values import Json

PATHS = {
    Protocol.CHAT: "/chat/completions",
    Protocol.RESPONSES: "/responses",
    Protocol.COMPLETIONS: "/completions",
}

_OTHER_CAP_NAME = {MAX_TOKENS: MAX_COMPLETION_TOKENS, MAX_COMPLETION_TOKENS: MAX_TOKENS}
_OPTIONAL_FIELDS = ("stream_options", "store", "stop")
_NOT_ACCEPTED = re.compile(
    r"unsupported|not supported|unknown|unrecogni[sz]ed|unexpected|extra|not (permitted|allowed)|不支持",
    re.IGNORECASE,
)
_ABOUT_THE_VALUE = re.compile(
    r"too (large|small|big)|at (most|least)|less than|greater than|range", re.IGNORECASE
)
_SPEAKERS = {"user": "User: ", "assistant": "Assistant: "}


def build_body(endpoint: Endpoint, request: Request, refused: frozenset[str]) -> Json:
    body: Json = {"model": storable(request.model), "stream": True}
    cap = request.max_output_tokens
    if endpoint.protocol == Protocol.RESPONSES:
        body |= {"input": _items(request.messages), "max_output_tokens": cap, "store": False}
    elif endpoint.protocol == Protocol.COMPLETIONS:
        body |= {"prompt": render_prompt(request.messages), MAX_TOKENS: cap, "n": 1, "stop": ["\nUser:"]}
    else:
        name = endpoint.profile.cap_field
        body |= {
            "messages": _turns(request.messages),
            _OTHER_CAP_NAME[name] if name in refused else name: cap,
        }
    if endpoint.profile.stream_options and endpoint.protocol != Protocol.RESPONSES:
        body["stream_options"] = {"include_usage": True}
    if endpoint.profile.takes_price_limit and request.price_limit:
        body["provider"] = {"max_price": _max_price(request.price_limit)}
    return {name: value for name, value in body.items() if name not in refused}


def render_prompt(messages: Sequence[Message]) -> str:
    """The chat as a script for a base model to continue."""
    turns = [_SPEAKERS.get(message.role, "") + message.content for message in messages]
    return storable("\n\n".join([*turns, "Assistant:"]))


def refused_field(endpoint: Endpoint, body: Json, failure: Failure) -> str | None:
    """The field that a 400 or 422 objects to, if the request can do without it or rename it."""
    if failure.cause is not Cause.PROVIDER_ERROR:
        return None
    words = set(re.findall(r"\w+", failure.detail, re.ASCII))
    if "stream_options" in body and words & {"stream_options", "include_usage"}:
        return "stream_options"
    candidates = list(_OPTIONAL_FIELDS)
    # A complaint about the cap's value must not rename it: some providers ignore the other name.
    if endpoint.protocol == Protocol.CHAT and not _ABOUT_THE_VALUE.search(failure.detail):
        candidates.append(endpoint.profile.cap_field)
    if _NOT_ACCEPTED.search(failure.detail):
        return next((name for name in candidates if name in body and name in words), None)
    return None


def _max_price(limit: PriceLimit) -> Json:
    prices = {"prompt": float(limit.input), "completion": float(limit.output)}
    return prices | {"request": float(limit.request)} if limit.request else prices


def _items(messages: Sequence[Message]) -> list[Json]:
    """The type is optional at OpenAI, but llama.cpp refuses an assistant's turn without it."""
    return [turn | {"type": "message"} if turn["role"] == "assistant" else turn for turn in _turns(messages)]


def _turns(messages: Sequence[Message]) -> list[Json]:
    return [{"role": message.role, "content": storable(message.content)} for message in messages]
