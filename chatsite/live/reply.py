"""One running reply: the upstream call, the frames it becomes, and the one way to cancel it."""

import asyncio
import logging
import time
from collections.abc import Callable
from uuid import UUID

from django.conf import settings
from django.utils import translation

from chatsite.chat import context, notices
from chatsite.chat.models import Turn
from chatsite.chat.opening import Opened
from chatsite.ledger.appraisal import cost_so_far
from chatsite.ledger.charges import CallResult
from chatsite.ledger.models import Interruption, Status
from chatsite.live.audience import Audience, Listener
from chatsite.live.frames import Frame, encode
from chatsite.metering.output import Output
from chatsite.money import dollars
from chatsite.upstream.call import Call
from chatsite.upstream.endpoint import Request
from chatsite.upstream.events import Cause, Event, Identified, Outcome, Reasoning, Text, Waiting

logger = logging.getLogger(__name__)

_CATCH_UP_CHARACTERS = 100_000


class Reply:
    """Exists from the `send` frame on, so that a Stop during the opening transaction is not missed."""

    opened: Opened
    transcript: Output

    def __init__(self, chat: UUID, id: UUID, visitor_key: str, language: str, sender: Listener) -> None:
        self.chat, self.id, self.visitor_key, self.language = chat, id, visitor_key, language
        self.audience = Audience(sender, lambda: self.stop(Status.ABANDONED, ""))
        self.outcome = Outcome()
        self.is_ending = False
        self.closed = asyncio.Event()
        self.seq = 0
        self.saved_seq = 0
        self.stop_seconds: float | None = None
        self._chat_text = str(chat)
        self._stopped_as: tuple[Status, str] | None = None
        self._stopped_at = 0.0
        self._call: asyncio.Task[None] | None = None
        self._is_cost_due = True

    def stop(self, status: Status, cause: str) -> None:
        """Every cancel comes through here, once: a second could interrupt the closing of the socket."""
        if not self.is_ending:
            self.is_ending = True
            self._stopped_as, self._stopped_at = (status, cause), time.monotonic()
            if self._call:
                self._call.cancel()

    def begin(self, opened: Opened) -> None:
        self.opened = opened
        self.transcript = Output(opened.model.calibration)
        self.audience.tell(encode(self._start_frame()))

    def admit(self, listener: Listener) -> None:
        """Add a listener, and bring it up to date."""
        self.audience.join(listener)
        listener.deliver(encode(self._start_frame()))
        for kind, text in (("reasoning", self.transcript.reasoning()), ("delta", self.transcript.answer())):
            for start in range(0, len(text), _CATCH_UP_CHARACTERS):
                piece = text[start : start + _CATCH_UP_CHARACTERS]
                listener.deliver(encode({"type": kind, "chat": self._chat_text, "text": piece}))

    async def run(self, pause: Callable[[], float], on_identified: Callable[["Reply"], None]) -> CallResult:
        """Returns once the upstream socket is closed. Only the inner task is ever cancelled."""
        self._on_identified = on_identified
        if not self.is_ending:
            self._call = asyncio.create_task(self._ask(pause))
            try:
                await self._call
            except asyncio.CancelledError:
                self.stop_seconds = time.monotonic() - self._stopped_at
            except Exception:
                logger.exception("The reply of charge %s broke", self.opened.charge.pk)
        self.is_ending = True
        self.audience.dismiss()
        self._complete_turn()
        return self._report()

    def answer(self) -> str:
        turn = self.opened.turn
        return turn.answer[: turn.inherited] + self.transcript.answer()

    def show_cost_soon(self) -> None:
        self._is_cost_due = True

    def tell_of_slow_save(self) -> None:
        self._tell_waiting(notices.SLOW_SAVE, None)

    async def _ask(self, pause: Callable[[], float]) -> None:
        model, turn = self.opened.model, self.opened.turn
        messages, deadline = self.opened.context.messages, settings.CHATSITE.stream_deadline
        cap, turn.context_digest = self.opened.charge.output_cap, self.opened.context.digest
        while True:
            request = Request(model.name, messages, cap)
            call = Call(model.endpoint, request, self._relay, deadline=deadline, pause=pause)
            self.outcome = call.outcome
            await call.run()
            # Our count of the context is an estimate; when the provider's is higher, its refusal is free.
            failure = self.outcome.failure
            if not failure or failure.cause is not Cause.CONTEXT_TOO_LONG or self.outcome.may_be_billed:
                return
            if failure.context_window and cap > failure.context_window // 2 > 0:
                cap = failure.context_window // 2
            elif fewer := context.halved(messages):
                turn.trimmed += (len(messages) - len(fewer)) // 2
                messages, turn.context_digest = fewer, ""
            else:
                return

    def _relay(self, events: list[Event]) -> None:
        for event in events:
            if type(event) is Text:
                self.transcript.add_answer(event.text)
                self._tell_text("delta", event.text)
            elif type(event) is Reasoning:
                self.transcript.add_reasoning(event.text)
                self._tell_text("reasoning", event.text)
            elif type(event) is Waiting and event.seconds:
                self._tell_waiting(notices.CAUSES[event.cause], event.seconds)
            elif type(event) is Identified and self.opened.charge.can_be_looked_up:
                self._on_identified(self)

    def _tell_text(self, kind: str, text: str) -> None:
        self.seq += 1
        frame = {"type": kind, "chat": self._chat_text, "text": text, "seq": self.seq}
        if self._is_cost_due:
            self._is_cost_due = False
            frame["cost"] = self._running_cost()
        self.audience.tell(encode(frame))

    def _tell_waiting(self, reason: object, seconds: float | None) -> None:
        with translation.override(self.language):
            message = str(reason)
        self.audience.tell(
            encode({"type": "waiting", "chat": self.chat, "message": message, "seconds": seconds})
        )

    def _running_cost(self) -> str | None:
        cost = cost_so_far(self.opened.charge, self.transcript.tokens())
        return None if cost is None else dollars(cost, approximate=True)

    def _start_frame(self) -> Frame:
        turn, model = self.opened.turn, self.opened.model
        return {
            "type": "start",
            "chat": self.chat,
            "id": self.id,
            "parent": turn.parent,
            "prompt": turn.prompt,
            "answer": turn.answer[: turn.inherited],
            "model": model.label,
            "pretend": model.pretend,
            "trimmed": turn.trimmed,
            "lowered_cap": self.opened.charge.output_cap if turn.was_capped else None,
            "seq": self.seq,
        }

    def _complete_turn(self) -> None:
        turn, outcome = self.opened.turn, self.outcome
        turn.answer, turn.reasoning = self.answer(), self.transcript.reasoning()
        turn.reasoning_ms = self.transcript.reasoning_ms()
        if outcome.filtered or (outcome.failure and outcome.failure.cause is Cause.CONTENT_FILTER):
            turn.flag = Turn.Flag.FILTERED
        elif outcome.refused:
            turn.flag = Turn.Flag.REFUSED

    def _report(self) -> CallResult:
        outcome, transcript = self.outcome, self.transcript
        # A stream that ended by itself keeps that ending, even if a Stop raced its last frame.
        if outcome.ending:
            status, cause = Status(outcome.ending), outcome.failure.cause.value if outcome.failure else ""
        else:
            status, cause = self._stopped_as or (Status.FAILED, Interruption.CRASH)
        return CallResult(
            status,
            cause,
            outcome,
            delivered=transcript.size(),
            delivered_tokens=transcript.tokens(),
            first_token_ms=transcript.first_token_ms(),
            duration_ms=transcript.duration_ms(),
        )
