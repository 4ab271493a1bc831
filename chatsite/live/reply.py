"""One running reply: it turns a metered call's events into frames for its audience."""

import asyncio
import time
from collections.abc import Iterable
from functools import partial
from uuid import UUID

from django.db import transaction
from django.utils import translation

from chatsite.chat import answers, context, notices
from chatsite.chat.planning import TurnPlan
from chatsite.ledger.appraisal import cost_so_far
from chatsite.ledger.models import Charge, Status
from chatsite.live import endings
from chatsite.live.audience import Audience, Listener
from chatsite.live.frames import Frame, encode
from chatsite.metering.call import MeteredCall
from chatsite.metering.holds import PromptSize
from chatsite.money import dollars
from chatsite.upstream.endpoint import Message
from chatsite.upstream.events import Event, Reasoning, Retracted, Text, Waiting

_CATCH_UP_CHARACTERS = 100_000
_COST_SECONDS = 1.0


class Reply:
    """Exists from the `send` frame on, so that it can be stopped before it has begun."""

    def __init__(self, chat: UUID, id: UUID, visitor_key: str, language: str, sender: Listener) -> None:
        self.chat, self.id, self.visitor_key, self.language = chat, id, visitor_key, language
        self.call = MeteredCall()
        self.audience = Audience(sender, partial(self.call.stop, Status.ABANDONED))
        self.closed = asyncio.Event()
        self.seq = 0
        self._names = {"chat": str(chat), "id": str(id)}
        self._cost_due_at = 0.0
        self._end: Frame | None = None

    def begin(self, plan: TurnPlan, charge: Charge) -> None:
        self.turn, self._model, self._messages = plan.turn, plan.model, plan.context.messages
        self.turn.context_digest = plan.context.digest
        self.call.prepare(charge, plan.model, self._messages, plan.context.size)
        self.audience.tell(encode(self._start_frame()))

    def admit(self, listener: Listener) -> None:
        """Add a listener, and bring it up to date."""
        self.audience.join(listener)
        listener.deliver(encode(self._start_frame()))
        for kind, text in (("reasoning", self.call.output.reasoning()), ("delta", self.call.output.answer())):
            for start in range(0, len(text), _CATCH_UP_CHARACTERS):
                piece = text[start : start + _CATCH_UP_CHARACTERS]
                listener.deliver(encode({"type": kind, **self._names, "text": piece}))

    def receive(self, event: Event) -> None:
        if type(event) is Text:
            self._tell_text("delta", event.text)
        elif type(event) is Reasoning:
            self._tell_text("reasoning", event.text)
        elif type(event) is Retracted:
            self._tell_text("retract", self.turn.answer[: self.turn.inherited])
        elif type(event) is Waiting and event.seconds:
            self._tell_waiting(notices.CAUSES[event.cause], event.seconds)

    def shorten_prompt(self) -> tuple[list[Message], PromptSize] | None:
        if fewer := context.halved(self._messages):
            self.turn.trimmed += (len(self._messages) - len(fewer)) // 2
            self._messages, self.turn.context_digest = fewer, ""
        return (fewer, context.size_of(self._model, fewer)) if fewer else None

    def store_text(self, charge: Charge) -> None:
        answers.store_finished(self.turn, charge, self.call.output, self.call.outcome)
        # After the commit, so that no fault in describing the charge can undo it.
        transaction.on_commit(lambda: self._describe_end(charge), robust=True)

    def note_slow_save(self) -> None:
        self._tell_waiting(notices.SLOW_SAVE, None)

    def end_frame(self, charge: Charge) -> Frame:
        return self._end or endings.bare_end_frame(self.chat, self.id, charge.status)

    def _describe_end(self, charge: Charge) -> None:
        self._end = endings.end_frame(self.turn, charge) | {"seq": self.seq}

    def _tell_text(self, kind: str, text: str) -> None:
        self.seq += 1
        frame = {"type": kind, **self._names, "text": text, "seq": self.seq}
        if (now := time.monotonic()) >= self._cost_due_at:
            self._cost_due_at = now + _COST_SECONDS
            cost = cost_so_far(self.call.charge, self.call.output.tokens())
            frame["cost"] = None if cost is None else dollars(cost, approximate=True)
        self.audience.tell(encode(frame))

    def _tell_waiting(self, reason: object, seconds: float | None) -> None:
        with translation.override(self.language):
            message = str(reason)
        self.audience.tell(encode({"type": "waiting", **self._names, "message": message, "seconds": seconds}))

    def _start_frame(self) -> Frame:
        turn = self.turn
        return {
            "type": "start",
            **self._names,
            "parent": turn.parent,
            "prompt": turn.prompt,
            "answer": turn.answer[: turn.inherited],
            "model": self._model.label,
            "pretend": self._model.pretend,
            "trimmed": turn.trimmed,
            "lowered_cap": turn.lowered_cap,
            "seq": self.seq,
        }


class Replies:
    """Those of this process that have begun and have not yet sent their `end`."""

    def __init__(self) -> None:
        self._by_chat: dict[UUID, list[Reply]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._by_chat.values()))

    def add(self, reply: Reply) -> None:
        self._by_chat.setdefault(reply.chat, []).append(reply)

    def remove(self, reply: Reply) -> None:
        self._by_chat[reply.chat].remove(reply)
        if not self._by_chat[reply.chat]:
            del self._by_chat[reply.chat]

    def find(self, visitor_key: str, chat: UUID, id: UUID | None = None) -> list[Reply]:
        """The visitor's own, in that chat: all of them, or the one with this id."""
        return [
            each for each in named(self._by_chat.get(chat, ()), chat, id) if each.visitor_key == visitor_key
        ]


def named(replies: Iterable[Reply], chat: UUID, id: UUID | None) -> list[Reply]:
    return [each for each in replies if each.chat == chat and id in (None, each.id)]
