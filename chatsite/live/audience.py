"""Who is listening to a reply, and the moment when nobody is."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from django.conf import settings


class Listener(Protocol):
    def deliver(self, frame: bytes) -> None: ...


class Audience:
    __slots__ = ("_grace", "_on_empty", "listeners")

    def __init__(self, first: Listener, on_empty: Callable[[], None]) -> None:
        self.listeners = {first}
        self._on_empty = on_empty
        self._grace: asyncio.TimerHandle | None = None

    def tell(self, frame: bytes) -> None:
        for listener in self.listeners:
            listener.deliver(frame)

    def join(self, listener: Listener) -> None:
        self.listeners.add(listener)
        self._end_grace()

    def leave(self, listener: Listener, *, may_return: bool) -> None:
        """A listener whose connection dropped has the grace period to come back."""
        if listener not in self.listeners:
            return
        self.listeners.remove(listener)
        if may_return:
            self._end_grace()
            seconds = settings.CHATSITE.grace_seconds
            self._grace = asyncio.get_running_loop().call_later(seconds, self._check_after_grace)
        elif not self.listeners and not self._grace:
            self._on_empty()

    def dismiss(self) -> None:
        """Lets go of the ended reply, so that it is freed without the garbage collector."""
        self._end_grace()
        self._on_empty = lambda: None

    def _end_grace(self) -> None:
        if self._grace:
            self._grace.cancel()
            self._grace = None

    def _check_after_grace(self) -> None:
        self._grace = None
        if not self.listeners:
            self._on_empty()
