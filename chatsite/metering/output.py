"""The text of a running reply, with its timing and its size in tokens."""

import time
from typing import Any

from chatsite.ledger import tokens


class Output:
    __slots__ = (
        "_answer",
        "_answer_at",
        "_calibration",
        "_first_text_at",
        "_reasoning",
        "_size",
        "_started_at",
        "_unmeasured",
    )

    def __init__(self, calibration: dict[str, Any]) -> None:
        self._calibration = calibration
        self._answer: list[str] = []
        self._reasoning: list[str] = []
        self._unmeasured: list[str] = []
        self._size = tokens.NO_TEXT
        self._started_at = time.monotonic()
        self._first_text_at: float | None = None
        self._answer_at: float | None = None

    def add_answer(self, text: str) -> None:
        if self._answer_at is None:
            self._answer_at = time.monotonic()
            self._first_text_at = self._first_text_at or self._answer_at
        self._answer.append(text)
        self._unmeasured.append(text)

    def add_reasoning(self, text: str) -> None:
        self._first_text_at = self._first_text_at or time.monotonic()
        self._reasoning.append(text)
        self._unmeasured.append(text)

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

    def first_token_ms(self) -> int | None:
        return None if self._first_text_at is None else _milliseconds(self._started_at, self._first_text_at)

    def reasoning_ms(self) -> int | None:
        if not self._reasoning or self._first_text_at is None:
            return None
        return _milliseconds(self._first_text_at, self._answer_at or time.monotonic())

    def duration_ms(self) -> int:
        return _milliseconds(self._started_at, time.monotonic())


def _joined(pieces: list[str]) -> str:
    # Keeps the joined text, so that thousands of small strings do not stay in memory.
    pieces[:] = ["".join(pieces)] if pieces else []
    return pieces[0] if pieces else ""


def _milliseconds(start: float, end: float) -> int:
    return round((end - start) * 1000)
