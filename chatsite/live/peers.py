"""Messages between workers, over the channel layer. They are hints: the database stays the truth."""

import asyncio
import contextlib
import logging
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from channels.layers import get_channel_layer

from chatsite.metering.heartbeat import WORKER_ID

logger = logging.getLogger(__name__)
# The layer logs a traceback every second while Redis is down; we say so once.
logging.getLogger("channels_redis.pubsub").setLevel(logging.CRITICAL)

EVERYONE = "workers"
_BATCH_SECONDS = 0.02
_PATIENCE_SECONDS = 2
_ECHO_SECONDS = 1
_MISSED_ECHOES = 5
_LONGEST_QUEUE = 50_000

PeerMessage = dict[str, Any]


class Peers:
    """Does nothing when no layer is configured."""

    def __init__(self, receive: Callable[[str, PeerMessage], None]) -> None:
        self._receive = receive
        self._layer: Any = get_channel_layer()
        self._outbox: deque[tuple[str, PeerMessage]] = deque(maxlen=_LONGEST_QUEUE)
        self._has_mail = asyncio.Event()
        self._sending = asyncio.Lock()
        self.is_failing = False

    def send(self, worker: str, kind: str, **fields: Any) -> None:
        """To one worker's id, or EVERYONE. Messages to one address keep their order."""
        if self._layer:
            self._outbox.append((worker, {"kind": kind, **fields}))
            self._has_mail.set()

    async def run(self) -> None:
        if self._layer:
            await asyncio.gather(self._keep_sending(), self._keep_receiving(), self._keep_echoing())

    async def flush(self) -> None:
        """Sends what waits, or drops it if Redis cannot be reached."""
        async with self._sending:
            batches = defaultdict(list)
            while self._outbox:
                worker, message = self._outbox.popleft()
                batches[worker].append(message)
            try:
                # A reply's last frames go before the news that it has ended.
                for worker in sorted(batches, key=lambda address: address == EVERYONE):
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        await self._layer.group_send(worker, {"from": WORKER_ID, "batch": batches[worker]})
            except Exception as error:
                self._note_failure(error)

    async def _keep_sending(self) -> None:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            await self.flush()
            await asyncio.sleep(_BATCH_SECONDS)

    async def _keep_echoing(self) -> None:
        """A subscription can die with no error, so each worker checks that it still hears itself."""
        while True:
            await asyncio.sleep(_ECHO_SECONDS)
            self.send(WORKER_ID, "echo")

    async def _keep_receiving(self) -> None:
        while True:
            try:
                await self._subscribe_and_receive()
            except Exception as error:
                self._note_failure(error)
            with contextlib.suppress(Exception):
                await self._layer.flush()
            await asyncio.sleep(_ECHO_SECONDS)

    async def _subscribe_and_receive(self) -> None:
        silence = _ECHO_SECONDS * _MISSED_ECHOES
        async with asyncio.timeout(silence) as timeout:
            channel = await self._layer.new_channel()
            for group in (EVERYONE, WORKER_ID):
                await self._layer.group_add(group, channel)
            while True:
                envelope = await self._layer.receive(channel)
                timeout.reschedule(asyncio.get_running_loop().time() + silence)
                self._open(envelope)

    def _open(self, envelope: PeerMessage) -> None:
        if envelope["from"] != WORKER_ID:
            for message in envelope["batch"]:
                try:
                    self._receive(envelope["from"], message)
                except Exception:
                    logger.exception("Could not act on another worker's %r", message["kind"])
        elif self.is_failing:
            self.is_failing = False
            logger.info("Redis is back")

    def _note_failure(self, error: Exception) -> None:
        if not self.is_failing:
            logger.warning("Cannot reach the other workers through Redis: %s", str(error) or "it timed out")
        self.is_failing = True
