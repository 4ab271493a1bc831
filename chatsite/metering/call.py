"""The request behind one charge, and the one way to cancel it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Protocol

from django.conf import settings

from chatsite.catalog.available import AvailableModel
from chatsite.ledger.models import Charge, Interruption, Status
from chatsite.metering.closing import CallResult
from chatsite.metering.holds import FEWEST_OUTPUT_TOKENS, PromptSize, room_in
from chatsite.metering.output import Output
from chatsite.upstream.call import Call
from chatsite.upstream.endpoint import Message, Request
from chatsite.upstream.events import Cause, Event, Identified, Outcome

logger = logging.getLogger(__name__)


class CallOwner(Protocol):
    """Whoever wants the answer."""

    def receive(self, event: Event) -> None: ...

    def shorten_prompt(self) -> tuple[list[Message], PromptSize] | None:
        """The provider found the prompt too long. None if there is no shorter one."""

    def store_text(self, charge: Charge) -> None:
        """On a database thread, inside the transaction that closes the charge."""

    def note_slow_save(self) -> None: ...


class MeteredCall:
    """It is made before its charge is, so that a Stop during the opening transaction is not missed."""

    charge: Charge
    output: Output

    def __init__(self) -> None:
        self.outcome = Outcome()
        self.is_ending = False
        self.stop_seconds: float | None = None
        self.named_window: int | None = None
        self._was_resent = False
        self._stopped_as = (Status.FAILED, str(Interruption.CRASH))
        self._stopped_at = 0.0
        self._task: asyncio.Task[None] | None = None

    def prepare(
        self, charge: Charge, model: AvailableModel, messages: list[Message], size: PromptSize
    ) -> None:
        self.charge, self.output, self._prompt_size = charge, Output(model.calibration), size
        self._endpoint, self._calibration = model.endpoint, model.calibration
        self._request = Request(model.name, messages, charge.output_cap, charge.price_limit)

    def stop(self, status: Status, cause: str) -> None:
        """Every cancel comes through here, once: a second could interrupt the closing of the socket."""
        if not self.is_ending:
            self.is_ending = True
            self._stopped_as, self._stopped_at = (status, cause), time.monotonic()
            if self._task:
                self._task.cancel()

    async def run(
        self, owner: CallOwner, pause: Callable[[], float], on_identified: Callable[["MeteredCall"], None]
    ) -> CallResult:
        """Returns once the upstream socket is closed. Only the inner task is ever cancelled."""
        if not self.is_ending:
            self._task = asyncio.create_task(self._ask(owner, pause, on_identified))
            try:
                await self._task
            except asyncio.CancelledError:
                self.stop_seconds = time.monotonic() - self._stopped_at
            except Exception:
                logger.exception("The call of charge %s broke", self.charge.pk)
        self.is_ending, self._task = True, None
        return self._result()

    async def _ask(
        self, owner: CallOwner, pause: Callable[[], float], on_identified: Callable[["MeteredCall"], None]
    ) -> None:
        deadline, silence = settings.CHATSITE.stream_deadline, settings.CHATSITE.stream_silence

        def rest() -> float:
            self.output.rest_seconds = pause()
            return self.output.rest_seconds

        while True:
            call = Call(self._endpoint, self._request, deadline=deadline, silence=silence, pause=rest)
            self.outcome = call.outcome
            async with aclosing(call.events()) as events:
                async for event in events:
                    if type(event) is not Identified:
                        self.output.add(event)
                        owner.receive(event)
                    elif self.charge.can_be_looked_up:
                        on_identified(self)
            if not (smaller := self._smaller_request(owner)):
                return
            self._request, self._was_resent = smaller, True

    def _smaller_request(self, owner: CallOwner) -> Request | None:
        """Our count of the prompt is an estimate; when the provider's is higher, its refusal is free."""
        failure, request = self.outcome.failure, self._request
        if not failure or failure.cause is not Cause.CONTEXT_TOO_LONG or self.outcome.may_be_billed:
            return None
        if limit := failure.output_limit:
            return replace(request, max_output_tokens=limit) if limit < request.max_output_tokens else None
        window = self.named_window = failure.context_window or self.named_window
        if window and request.max_output_tokens > window // 2 > 0:
            return replace(request, max_output_tokens=window // 2)
        if not (shorter := owner.shorten_prompt()):
            size = self._prompt_size
            room = room_in(window or 0, size.text, size.messages, self._calibration)
            is_worth_it = FEWEST_OUTPUT_TOKENS <= room < request.max_output_tokens
            return replace(request, max_output_tokens=room) if is_worth_it else None
        messages, size = shorter
        # The whole prompt's bound may rest on the provider's own count, and so be the tighter one.
        self._prompt_size = replace(size, most_tokens=min(size.most_tokens, self._prompt_size.most_tokens))
        return replace(request, messages=messages)

    def _result(self) -> CallResult:
        outcome, output = self.outcome, self.output
        output.finish()
        # A stream that ended by itself keeps that ending, even if a Stop raced its last frame.
        if outcome.ending:
            status, cause = Status(outcome.ending), outcome.failure.cause.value if outcome.failure else ""
        else:
            status, cause = self._stopped_as
        return CallResult(
            status,
            cause,
            outcome,
            delivered=output.size(),
            delivered_tokens=output.tokens(),
            first_token_ms=output.first_token_ms(),
            duration_ms=output.duration_ms(),
            writing=output.writing(),
            resent=(self._prompt_size, self._request.max_output_tokens) if self._was_resent else None,
        )
