"""The text that a call has delivered, with its timing and its size in tokens."""

import time
from typing import Any

from chatsite.ledger import tokens
from chatsite.metering.lengths import NO_WRITING, Writing
from chatsite.upstream.events import Event, Reasoning, Retracted, Text

# A silence this many times the usual gap between pieces means that the model had stopped writing.
_STALL_GAPS = 10
_JITTER_SECONDS = 0.015


class Output:
    def __init__(self, calibration: dict[str, Any]) -> None:
        self.has_unsaved_text = False
        self.rest_seconds = 0.0
        """How long we chose not to read after the latest text. That silence is not the model's."""
        self._calibration = calibration
        self._answer: list[str] = []
        self._reasoning: list[str] = []
        self._unmeasured: list[str] = []
        self._size = tokens.NO_TEXT
        self._started_at = self._ended_at = time.monotonic()
        self._first_text_at: float | None = None
        self._answer_at: float | None = None
        self._first_text, self._last_text_at, self._pieces = "", 0.0, 0

    def add(self, event: Event) -> None:
        if type(event) is Text:
            self._answer_at = self._answer_at or time.monotonic()
            self._answer.append(event.text)
        elif type(event) is Reasoning:
            self._reasoning.append(event.text)
        else:
            if type(event) is Retracted:
                self._forget_answer()
            return
        self._last_text_at = time.monotonic()
        if self._first_text_at is None:
            self._first_text_at, self._first_text = self._last_text_at, event.text
        self._pieces += 1
        self._unmeasured.append(event.text)
        self.has_unsaved_text = True

    def finish(self) -> None:
        self._ended_at = time.monotonic()

    def answer(self) -> str:
        return _joined(self._answer)

    def reasoning(self) -> str:
        return _joined(self._reasoning)

    def size(self) -> tokens.Size:
        if self._unmeasured:
            self._size = tokens.add([self._size, tokens.measure("".join(self._unmeasured))])
            self._unmeasured.clear()
        return self._size

    def tokens(self) -> int:
        return tokens.estimate(self.size(), self._calibration)

    def writing(self) -> Writing:
        if self._first_text_at is None:
            return NO_WRITING
        later = self.tokens() - tokens.estimate(tokens.measure(self._first_text), self._calibration)
        usual_gap = (self._last_text_at - self._first_text_at) / self._pieces
        silence = self._ended_at - self._last_text_at - self.rest_seconds
        has_stalled = self._pieces > 1 and silence > _STALL_GAPS * usual_gap + _JITTER_SECONDS
        return Writing(max(0, later), self._ended_at - self._first_text_at, has_stalled)

    def first_token_ms(self) -> int | None:
        return None if self._first_text_at is None else _milliseconds(self._started_at, self._first_text_at)

    def reasoning_ms(self) -> int | None:
        if not self._reasoning or self._first_text_at is None:
            return None
        return _milliseconds(self._first_text_at, self._answer_at or self._ended_at)

    def duration_ms(self) -> int:
        return _milliseconds(self._started_at, self._ended_at)

    def _forget_answer(self) -> None:
        self._answer, self._answer_at = [], None
        self._size, self._unmeasured = tokens.NO_TEXT, [*self._reasoning]
        self.has_unsaved_text = True


def _joined(pieces: list[str]) -> str:
    # Keeps the joined text, so that thousands of small strings do not stay in memory.
    pieces[:] = ["".join(pieces)] if pieces else []
    return pieces[0] if pieces else ""


def _milliseconds(start: float, end: float) -> int:
    return round((end - start) * 1000)
