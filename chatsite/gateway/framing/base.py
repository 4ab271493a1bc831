from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import orjson

from chatsite.gateway.account import CallRecord
from chatsite.gateway.dialects import DOLLAR, decimal_text
from chatsite.gateway.jobs import Job
from chatsite.gateway.outputs import Token
from chatsite.gateway.settings import GatewaySettings

Json = dict[str, Any]
DONE = b"data: [DONE]\n\n"


def data_frame(payload: Json) -> bytes:
    return b"data: " + orjson.dumps(payload) + b"\n\n"


def exact_number(amount: int, unit: int = DOLLAR) -> orjson.Fragment:
    """Money as a JSON number that never was a float."""
    return orjson.Fragment(decimal_text(amount, unit))


@dataclass
class Choice:
    index: int
    answer: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    finish_reason: str | None = None


class Framer(ABC):
    """Turns one call's output into stream frames, and keeps it for the blocking response."""

    id_prefix: ClassVar[str]

    def __init__(self, job: Job, call: CallRecord, settings: GatewaySettings) -> None:
        self.job = job
        self.call = call
        self.settings = settings
        self.choices: list[Choice] = []
        self.reports_usage = True

    def begin_choice(self) -> bytes:
        self.choices.append(Choice(len(self.choices)))
        return self._opening()

    def token(self, token: Token) -> bytes:
        frames = self._delta(token)
        choice = self.choices[-1]
        (choice.reasoning if token.reasoning else choice.answer).append(token.text)
        return frames

    def finish_choice(self, reason: str) -> bytes:
        self.choices[-1].finish_reason = reason
        return self._finish(reason)

    @abstractmethod
    def ending(self) -> bytes: ...

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def _opening(self) -> bytes: ...

    @abstractmethod
    def _delta(self, token: Token) -> bytes: ...

    @abstractmethod
    def _finish(self, reason: str) -> bytes: ...
