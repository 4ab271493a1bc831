"""Messages between workers, over the channel layer. They are hints: the database stays the truth."""

import asyncio
import logging
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from channels.layers import get_channel_layer

from chatsite.ledger.crashes import WORKER_ID

logger = logging.getLogger(__name__)

EVERYONE = "workers"
_BATCH_SECONDS = 0.02
_PATIENCE_SECONDS = 2
_LONGEST_QUEUE = 50_000

Message = dict[str, Any]


class Peers:
    """Does nothing when no layer is configured."""

    def __init__(self, receive: Callable[[str, Message], None]) -> None:
        self._receive = receive
        self._layer: Any = get_channel_layer()
        self._outbox: deque[tuple[str, Message]] = deque(maxlen=_LONGEST_QUEUE)
        self._has_mail = asyncio.Event()
        self._is_failing = False

    def send(self, worker: str, kind: str, **fields: Any) -> None:
        """To one worker's id, or EVERYONE. Messages to one address keep their order."""
        if self._layer:
            self._outbox.append((worker, {"kind": kind, **fields}))
            self._has_mail.set()

    async def run(self) -> None:
        if self._layer:
            await asyncio.gather(self._keep_sending(), self._keep_receiving())

    async def _keep_sending(self) -> None:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            batches = defaultdict(list)
            while self._outbox:
                worker, message = self._outbox.popleft()
                batches[worker].append(message)
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    for worker, batch in batches.items():
                        await self._layer.group_send(worker, {"from": WORKER_ID, "batch": batch})
                self._is_failing = False
            except Exception as error:
                self._note_failure(error)
            await asyncio.sleep(_BATCH_SECONDS)

    async def _keep_receiving(self) -> None:
        channel = None
        while True:
            try:
                channel = channel or await self._layer.new_channel()
                for group in (EVERYONE, WORKER_ID):
                    await self._layer.group_add(group, channel)
                while True:
                    self._open(await self._layer.receive(channel))
            except Exception as error:
                self._note_failure(error)
                await asyncio.sleep(1)

    def _open(self, envelope: Message) -> None:
        if envelope["from"] != WORKER_ID:
            for message in envelope["batch"]:
                self._receive(envelope["from"], message)

    def _note_failure(self, error: Exception) -> None:
        if not self._is_failing:
            logger.warning("Cannot reach the other workers through Redis: %r", error)
        self._is_failing = True
