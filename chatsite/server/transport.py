# mypy: allow-untyped-calls
"""Twisted's TCP connection, made to write at once and to bound what it keeps for a slow peer."""

import asyncio
from typing import Any

from twisted.internet import tcp

from chatsite.server import limits

# Below this a connection's buffers are not worth counting, nor its writer worth holding up.
_SMALL_BYTES = 64 * 1024


class _Buffers:
    """Drops the connection that holds the most whenever all of them together hold too much."""

    def __init__(self) -> None:
        self._sizes: dict[Connection, int] = {}
        self._total = 0

    def note(self, connection: "Connection", size: int) -> None:
        self._total -= self._sizes.pop(connection, 0)
        if size > _SMALL_BYTES:
            self._sizes[connection] = size
            self._total += size
        if self._total > limits.BUFFERED_BYTES:
            max(self._sizes, key=self._sizes.__getitem__).abortConnection()


_buffers = _Buffers()


class Connection(tcp.Server):
    _is_dropped = False
    _unfinished_input = 0
    # Set for as long as Twisted has bytes queued.
    _stall_timer: asyncio.TimerHandle | None = None
    _drained: asyncio.Event | None = None

    def write(self, data: bytes) -> None:
        """Twisted's own queues everything, and so adds and removes an event-loop writer for each frame."""
        if self._is_dropped:
            return
        if not self._stall_timer:
            try:
                sent = self.socket.send(data)
            except OSError:
                # Twisted's queued write meets the same error, and knows what to do with it.
                sent = 0
            if sent == len(data):
                return
            data = data[sent:]
        super().write(data)
        self._count_buffers()

    async def drain(self) -> None:
        """Holds a writer up until the peer has taken what is queued, or is gone."""
        if self._unsent() > _SMALL_BYTES and not self._is_dropped:
            self._drained = self._drained or asyncio.Event()
            await self._drained.wait()

    def note_unfinished_input(self, size: int) -> None:
        if size != self._unfinished_input:
            self._unfinished_input = size
            self._count_buffers()

    def startWriting(self) -> None:
        super().startWriting()
        if not self._stall_timer:
            self._restart_stall_timer()

    def doWrite(self) -> Any:
        self._restart_stall_timer()
        failure = super().doWrite()
        self._count_buffers()
        return failure

    def stopWriting(self) -> None:
        super().stopWriting()
        if self._stall_timer:
            self._stall_timer.cancel()
        if self._drained:
            self._drained.set()
        self._stall_timer = self._drained = None

    def abortConnection(self) -> None:
        self._forget()
        super().abortConnection()

    def connectionLost(self, reason: Any) -> None:
        self._forget()
        super().connectionLost(reason)

    def _forget(self) -> None:
        self._is_dropped = True
        # The object itself lasts until a garbage collection.
        self.dataBuffer, self.offset, self._tempDataBuffer, self._tempDataLen = b"", 0, [], 0
        _buffers.note(self, 0)

    def _unsent(self) -> int:
        return len(self.dataBuffer) - self.offset + self._tempDataLen

    def _count_buffers(self) -> None:
        if self._unsent() > limits.UNSENT_BYTES:
            self.abortConnection()
        elif not self._is_dropped:
            _buffers.note(self, self._unsent() + self._unfinished_input)

    def _restart_stall_timer(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
        self._stall_timer = asyncio.get_running_loop().call_later(limits.STALL_SECONDS, self.abortConnection)
