"""Who is listening to a reply, and the moment when nobody is."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from django.conf import settings

from chatsite.ledger.models import Interruption


class Listener(Protocol):
    def deliver(self, frame: bytes) -> None: ...


class Audience:
    __slots__ = ("_grace", "_on_empty", "listeners")

    def __init__(self, first: Listener, on_empty: Callable[[str], None]) -> None:
        self.listeners = {first}
        self._on_empty = on_empty
        self._grace: asyncio.TimerHandle | None = None

    def tell(self, frame: bytes) -> None:
        for listener in self.listeners:
            listener.deliver(frame)

    def join(self, listener: Listener) -> None:
        self.listeners.add(listener)
        self.end_grace()

    def leave(self, listener: Listener, cause: str) -> None:
        """The cause is empty for a closed page. A listener whose connection dropped may come back."""
        if listener not in self.listeners:
            return
        self.listeners.remove(listener)
        if cause == Interruption.DISCONNECTED:
            self.end_grace()
            seconds = settings.CHATSITE.grace_seconds
            self._grace = asyncio.get_running_loop().call_later(seconds, self._check_after_grace)
        elif not self.listeners and not self._grace:
            self._on_empty(cause)

    def end_grace(self) -> None:
        if self._grace:
            self._grace.cancel()
            self._grace = None

    def _check_after_grace(self) -> None:
        self._grace = None
        if not self.listeners:
            self._on_empty(Interruption.DISCONNECTED)
