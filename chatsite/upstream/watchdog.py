"""Ends a call that is silent or runs for too long, without setting a timer for every read."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from .connection import ProviderConnection
from .events import Cause, Failure

_CHECK_SECONDS = 5.0


class Watchdog:
    def __init__(self, deadline: float, silence: float) -> None:
        self.has_fired = False
        self._deadline, self._silence = deadline, silence
        self._active_at = monotonic()
        self._ends_at = self._active_at + deadline

    def note_activity(self) -> None:
        self._active_at = monotonic()

    def seconds_to_deadline(self) -> float:
        return self._ends_at - monotonic()

    def seconds_left(self) -> float:
        return min(self._ends_at, self._active_at + self._silence) - monotonic()

    def failure(self) -> Failure:
        if self._active_at + self._silence < self._ends_at:
            return Failure(Cause.TIMEOUT, f"The provider sent nothing for {self._silence:g} s.")
        return Failure(Cause.TIMEOUT, f"The reply did not end within {self._deadline:g} s.")

    @contextmanager
    def watching(self, connection: ProviderConnection) -> Iterator[None]:
        self._loop, self._connection = asyncio.get_running_loop(), connection
        self._check()
        try:
            yield
        finally:
            self._timer.cancel()

    def end_within(self, seconds: float) -> None:
        self._ends_at = min(self._ends_at, monotonic() + seconds)
        self._timer.cancel()
        self._check()

    def _check(self) -> None:
        connection, left = self._connection, self.seconds_left()
        self.has_fired = left <= 0
        if self.has_fired or (connection.is_broken() and monotonic() - self._active_at > 1):
            connection.interrupt()
        wait = min(left, _CHECK_SECONDS) if left > 0 else _CHECK_SECONDS
        self._timer = self._loop.call_later(wait, self._check)
