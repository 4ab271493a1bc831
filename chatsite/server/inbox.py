"""The messages that wait for an ASGI application to receive them."""

import asyncio
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]


class Inbox:
    """Stands in for Daphne's asyncio.Queue, which weighs 3 kB a socket and cannot say when it runs dry."""

    __slots__ = ("_arrival", "messages", "on_empty")

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.on_empty: Callable[[], None] | None = None
        self._arrival: asyncio.Future[None] | None = None

    def put_nowait(self, message: Message) -> None:
        self.messages.append(message)
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    async def get(self) -> Message:
        while not self.messages:
            if on_empty := self.on_empty:
                self.on_empty = None
                on_empty()
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        return self.messages.pop(0)
