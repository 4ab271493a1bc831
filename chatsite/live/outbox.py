"""Sends frames over ASGI for code that cannot wait, in the order that they were made."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

logger = logging.getLogger(__name__)

Send = Callable[[Any], Awaitable[None]]


class Outbox:
    """All tabs share one: Daphne's `send` never waits, and waking a task for each frame costs as much."""

    def __init__(self) -> None:
        self._waiting: deque[tuple[Send, dict[str, object]]] = deque()
        self._flushing: asyncio.Task[None] | None = None

    def put(self, send: Send, message: dict[str, object]) -> None:
        self._waiting.append((send, message))
        if not self._flushing or self._flushing.done():
            self._flushing = asyncio.create_task(self.flush())

    async def flush(self) -> None:
        while self._waiting:
            send, message = self._waiting.popleft()
            try:
                await send(message)
            except Exception as error:
                # Daphne raises while a socket is closing. The disconnect message follows.
                logger.debug("A frame was not sent: %r", error)
