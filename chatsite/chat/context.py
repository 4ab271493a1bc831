"""Builds the messages that go upstream: strictly alternating, never empty, and within the window."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from django.utils.translation import gettext as _

from chatsite.catalog.available import AvailableModel
from chatsite.chat.models import Turn
from chatsite.chat.refusals import Refusal
from chatsite.ledger import tokens
from chatsite.metering.holds import FEWEST_OUTPUT_TOKENS, PromptSize, room_in
from chatsite.upstream.endpoint import Message

ASSUMED_WINDOW = 128_000
CONTINUE_PROMPT = "Continue your last answer from exactly where it ends. Repeat nothing and add no preamble."
# What a chat template can add around one message.
_MOST_TOKENS_PER_MESSAGE = 8


class Exchange(NamedTuple):
    """The columns of a Turn that later context needs."""

    key: UUID
    parent: UUID | None
    prompt: str
    answer: str
    status: str
    context_digest: str
    context_tokens: int | None


@dataclass(frozen=True, slots=True)
class Context:
    messages: list[Message]
    size: PromptSize
    output_cap: int
    trimmed: int
    digest: str


def exchanges_of(chat_id: UUID) -> dict[UUID, Exchange]:
    return {
        row[0]: Exchange(*row) for row in Turn.objects.filter(chat=chat_id).values_list(*Exchange._fields)
    }


def leading_to(parents: dict[UUID, UUID | None], last: UUID | None) -> list[UUID]:
    """The keys of the turns that lead to `last`, oldest first."""
    keys = []
    while last in parents:
        keys.append(last)
        last = parents[last]
    return keys[::-1]


def branch(exchanges: dict[UUID, Exchange], last: UUID | None) -> list[Exchange]:
    parents = {key: exchange.parent for key, exchange in exchanges.items()}
    return [exchanges[key] for key in leading_to(parents, last)]


def build(
    model: AvailableModel, system: str, history: list[Exchange], prompt: str, begun: str, cap: int | None
) -> Context:
    """`begun` is the part of the answer to continue, if any, and `cap` the visitor's own limit."""
    cap = min(model.output_cap, cap or model.output_cap)
    window = model.context_window or ASSUMED_WINDOW
    newest = [(prompt, begun), (CONTINUE_PROMPT, "")] if begun.strip() else [(prompt, "")]
    sizes = [tokens.measure(system + "".join(text for pair in newest for text in pair))]
    room = room_in(window, sizes[0], 2 * len(newest), model.calibration)
    if model.context_window:
        if room < FEWEST_OUTPUT_TOKENS:
            message = _("The message is too long for this model, whose window is %(window)s tokens.")
            raise Refusal("context_too_long", message % {"window": f"{window:,}"})
        cap = min(cap, room, window // 2)
    room -= cap
    # A message that got no answer was withdrawn or refused, and could get every later one refused too.
    usable = [each for each in history if each.answer.strip()]
    for exchange in reversed(usable):
        size = tokens.measure(exchange.prompt + exchange.answer)
        room -= tokens.estimate_prompt(size, 2, model.calibration)
        if room < 0:
            break
        sizes.append(size)
    trimmed = len(usable) - (len(sizes) - 1)
    kept = usable[trimmed:]
    messages = [Message("system", system)] if system.strip() else []
    messages += _alternating([*((each.prompt, each.answer) for each in kept), *newest])
    most_tokens, digest = _bound(model, messages, kept)
    return Context(messages, PromptSize(tokens.add(sizes), len(messages), most_tokens), cap, trimmed, digest)


def halved(messages: list[Message]) -> list[Message] | None:
    """Without the older half of the earlier turns; None when there are none to drop."""
    system = [message for message in messages[:1] if message.role == "system"]
    earlier_turns = (len(messages) - len(system)) // 2
    if not earlier_turns or (earlier_turns == 1 and messages[-1].content == CONTINUE_PROMPT):
        return None
    return system + messages[len(system) + 2 * -(-earlier_turns // 2) :]


def size_of(model: AvailableModel, messages: list[Message]) -> PromptSize:
    text = tokens.add(tokens.measure(message.content) for message in messages)
    return PromptSize(text, len(messages), _bound(model, messages, [])[0])


def _alternating(pairs: Iterable[tuple[str, str]]) -> Iterator[Message]:
    for prompt, answer in pairs:
        yield Message("user", prompt)
        if answer:
            yield Message("assistant", answer)


def _bound(model: AvailableModel, messages: list[Message], earlier: list[Exchange]) -> tuple[int, str]:
    """One token per byte, except for an opening part that this model has already counted."""
    digest = hashlib.sha256(f"{model.id} {model.name} {model.endpoint.protocol}".encode())
    counted = {each.context_digest: each.context_tokens for each in earlier if each.context_tokens}
    most_tokens = 0
    for message in messages:
        content = message.content.encode()
        digest.update(b"%b\0%b\0" % (message.role.encode(), content))
        most_tokens += len(content) + _MOST_TOKENS_PER_MESSAGE
        most_tokens = counted.get(digest.hexdigest()[:32], most_tokens)
    return most_tokens, digest.hexdigest()[:32]
