"""What the three protocols' readers share: bytes in, events out, and an `Outcome` kept up to date."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import orjson

from .deltas import MAX_REPLY_CHARACTERS, DeltaBuffer
from .errors import failure_from, failure_from_body, is_error
from .events import Cause, Ending, Event, Failure, Identified, Outcome, UpstreamError
from .finish_reasons import Finish, classify, quotable
from .profiles import Profile
from .sse import DONE, Decoder, ErrorPayload, StrayLines
from .usage import read_usage, updated, usage_block
from .values import NUMBER_TYPES, Json, as_name, as_object, as_written, parse_or_none

# Looking for an error in something that is no frame is slow, and an HTML page has thousands of such pieces.
_MOST_NOISE = 200


class Reader(ABC):
    def __init__(self, profile: Profile, outcome: Outcome) -> None:
        self.profile = profile
        self.outcome = outcome
        self.buffer = DeltaBuffer()
        self.frames = 0
        self.error: Failure | None = None
        """An error that the provider sent. Usage may still follow it."""
        self.began_with_error = False
        self.damage: Failure | None = None
        """Why the reply is not whole, even if its terminator arrives."""
        self.failure: Failure | None = None
        self.ending: Ending | None = None
        self.usage_is_latest = False
        """No text has come since the usage did."""
        self._service_tier: Json = {}
        self.is_truncated = False
        self._payload = b""
        self._decoder = Decoder()
        self._oddity: Failure | None = None
        self._noise: set[int] = set()

    def feed(self, chunk: bytes) -> list[Event]:
        try:
            self._read_payloads(self._decoder.feed(chunk))
        except UpstreamError as error:
            self.fail(error.failure)
        return self._take_events()

    def finish(self, interruption: Failure | None = None) -> list[Event]:
        """No more bytes will come, because the body ended or because of `interruption`."""
        self._read_payloads(self._decoder.finish(), cut_short=True)
        if not self.ending:
            self.read_end_of_body(interruption)
        return self._take_events()

    @abstractmethod
    def read_frame(self, frame: Json, payload: bytes) -> None: ...

    @abstractmethod
    def read_done(self) -> None: ...

    def read_end_of_body(self, interruption: Failure | None) -> None:
        self.fail(interruption or Failure(Cause.CUT_OFF, "The stream ended without its terminator."))

    def end(self, ending: Ending) -> None:
        if failure := self.error or self.damage:
            self.fail(failure)
        else:
            self.ending = ending

    def fail(self, symptom: Failure) -> None:
        """End as failed. What the provider said explains more than the symptom does."""
        if self._oddity:
            symptom = Failure(symptom.cause, f"{symptom.detail} The provider sent: {self._oddity.detail}")
        self.ending, self.failure = Ending.FAILED, self.error or self.damage or symptom

    def note_error(self, failure: Failure) -> None:
        if not self.error:
            self.error, self.began_with_error = failure, self.frames <= 1 and not self.has_text()

    def note_finish(self, reason: str) -> None:
        outcome, finish = self.outcome, classify(reason)
        self.is_truncated |= finish is Finish.AT_THE_CAP
        outcome.filtered |= finish is Finish.FILTERED
        outcome.refused |= finish is Finish.REFUSED
        outcome.called_tool |= finish is Finish.TOOL_CALL
        if finish is Finish.BROKEN:
            self.damage = Failure(Cause.PROVIDER_ERROR, f"The reply finished with the reason {reason!r}.")
        elif finish is Finish.UNKNOWN:
            outcome.unknown_reason = quotable(reason)

    def as_text(self, value: Any) -> str:
        """Some gateways send a token that looks like a number as one."""
        if type(value) is str:
            return value
        return as_written(value, self._payload) if type(value) in NUMBER_TYPES else ""

    def has_text(self) -> bool:
        return bool(self.buffer.characters or self.buffer.answer_parts)

    def identify(self, envelope: Json) -> None:
        outcome = self.outcome
        if tier := as_name(envelope.get("service_tier")):
            self._service_tier = {"service_tier": tier}
        outcome.resolved_model = outcome.resolved_model or as_name(envelope.get("model"))
        if not outcome.generation_id and (generation_id := as_name(envelope.get("id"))):
            outcome.generation_id = generation_id
            self.buffer.add_event(Identified(generation_id))

    def note_usage(self, exact_envelope: object, *, is_final: bool) -> bool:
        """Counts are never added up, since some providers send running totals."""
        usage = read_usage(self._service_tier | usage_block(as_object(exact_envelope)), self.profile)
        if usage is None:
            return False
        if earlier := self.outcome.usage:
            usage = updated(earlier, usage, text_came_between=not self.usage_is_latest)
        if usage.output_tokens == 0 and self.has_text():
            usage = replace(usage, output_tokens=None)
        self.outcome.usage, self.outcome.usage_is_final = usage, is_final
        return True

    def _take_events(self) -> list[Event]:
        if self.ending:
            self.buffer.finish()
        events = self.buffer.take()
        self.outcome.deltas = self.buffer.deltas
        if self.buffer.characters > MAX_REPLY_CHARACTERS:
            self.fail(Failure(Cause.TOO_LARGE, f"The reply passed {MAX_REPLY_CHARACTERS:,} characters."))
        return events

    def _read_payloads(self, payloads: list[bytes], *, cut_short: bool = False) -> None:
        for payload in payloads:
            if self.ending:
                return
            self._payload = payload
            try:
                frame = orjson.loads(payload) if type(payload) is bytes else None
            except orjson.JSONDecodeError:
                frame = None  # Half of a surrogate pair is enough for that.
            if type(frame) is dict:
                self.frames += 1
                self.read_frame(frame, payload)
            else:
                self._read_unusual(payload, cut_short)

    def _read_unusual(self, payload: bytes, cut_short: bool) -> None:
        text = payload.strip()
        if not text:
            return
        is_stray = isinstance(payload, StrayLines)
        if text == DONE and not is_stray:
            self.frames += 1
            self.read_done()
            return
        self.frames += not is_stray
        if is_stray or not text.startswith(b"{"):
            seen_enough = hash(text) in self._noise or len(self._noise) >= _MOST_NOISE
            if seen_enough and (self.error or not isinstance(payload, ErrorPayload)):
                return
            self._noise.add(hash(text))
        frame = parse_or_none(text)
        if isinstance(payload, ErrorPayload) or (is_stray and is_error(frame)):
            self.note_error(failure_from_body(text))
        if type(frame) is dict and not is_stray:
            self.read_frame(frame, text)
        elif text.startswith(b"{"):
            if not (is_stray or cut_short):
                self.damage = Failure(Cause.CUT_OFF, "A frame of the stream was not valid JSON.")
        else:
            self._read_words(failure_from(frame) if frame else failure_from_body(text))

    def _read_words(self, failure: Failure) -> None:
        """Plain words may be a keep-alive. Unless they name a cause, they only explain a later failure."""
        if failure.cause is Cause.PROVIDER_ERROR:
            self._oddity = failure
        else:
            self.note_error(failure)
