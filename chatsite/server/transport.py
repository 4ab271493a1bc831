# mypy: allow-untyped-calls
"""Twisted's TCP connection, made to write at once and to bound what it keeps for a slow peer."""

import asyncio
from collections.abc import Iterable
from typing import Any

from twisted.internet import tcp
from twisted.protocols.policies import TimeoutMixin

from chatsite.server import limits

# Below this a connection's buffers are not worth counting, nor its writer worth holding up.
_SMALL_BYTES = 64 * 1024

_buffered_bytes: dict["BoundedTransport", int] = {}


class BoundedTransport(tcp.Server, TimeoutMixin):
    unfinished_input = 0
    _unsent = 0
    _is_dropped = False
    _drained: asyncio.Event | None = None

    def write(self, data: bytes) -> None:
        """Twisted's own queues everything, and so adds and removes an event-loop writer for each frame."""
        if self._is_dropped:
            return
        # After an error the data is queued, so that Twisted meets the same error and deals with it.
        if not self._unsent and isinstance(sent := super().writeSomeData(data), int):
            data = data[sent:]
        if data:
            if not self._unsent:
                self.setTimeout(limits.STALL_SECONDS)
            self._unsent += len(data)
            super().write(data)
            self.enforce_limits()

    def writeSequence(self, iovec: Iterable[bytes]) -> None:
        self.write(b"".join(iovec))

    def writeSomeData(self, data: bytes) -> Any:
        if isinstance(sent := super().writeSomeData(data), int) and sent:
            self._unsent -= sent
            self.setTimeout(limits.STALL_SECONDS if self._unsent else None)
            self.enforce_limits()
            if self._drained and not self._unsent:
                self._drained.set()
        return sent

    async def drain(self) -> None:
        """Holds a writer up until the peer has taken what is queued, or is gone."""
        if self._unsent > _SMALL_BYTES:
            self._drained = asyncio.Event()
            await self._drained.wait()

    def enforce_limits(self) -> None:
        """When all connections together hold too much, the one that holds the most is dropped."""
        _buffered_bytes.pop(self, None)
        if self._unsent > limits.UNSENT_BYTES:
            self.abortConnection()
        elif (size := self._unsent + self.unfinished_input) > _SMALL_BYTES and not self._is_dropped:
            _buffered_bytes[self] = size
            if sum(_buffered_bytes.values()) > limits.BUFFERED_BYTES:
                max(_buffered_bytes, key=_buffered_bytes.__getitem__).abortConnection()

    def timeoutConnection(self) -> None:
        self.abortConnection()

    def abortConnection(self) -> None:
        self._release()
        super().abortConnection()

    def connectionLost(self, reason: Any) -> None:
        self._release()
        super().connectionLost(reason)

    def _release(self) -> None:
        # Twisted's queue would otherwise last until a garbage collection.
        self._is_dropped, self._unsent, self.dataBuffer, self._tempDataBuffer = True, 0, b"", []
        _buffered_bytes.pop(self, None)
        self.setTimeout(None)
        if self._drained:
            self._drained.set()
