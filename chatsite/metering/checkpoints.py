"""Saves all of this process's running calls in one transaction, so that a crash loses about a second."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple

from django.db import Error, connection, transaction

from chatsite import database
from chatsite.metering.call import MeteredCall

logger = logging.getLogger(__name__)

_SHORTEST_GAP_SECONDS = 0.02
# Measuring a thousand texts in one turn of the event loop would hold every stream up.
_CALLS_PER_TURN = 200


class Checkpoint(NamedTuple):
    charge_id: int
    generation_id: str
    delivered_tokens: int
    answer: str
    reasoning: str


StoreTexts = Callable[[list[Checkpoint]], None]


class Checkpoints:
    def __init__(self, store_texts: StoreTexts) -> None:
        self._store_texts = store_texts
        self._identified: list[MeteredCall] = []
        self._saving_ids: asyncio.Task[None] | None = None

    async def save(self, calls: list[MeteredCall]) -> None:
        checkpoints = []
        for number, call in enumerate(calls, 1):
            call.output.has_unsaved_text = False
            checkpoints.append(_checkpoint(call))
            if not number % _CALLS_PER_TURN:
                await asyncio.sleep(0)
        try:
            if calls:
                await database.run(self._write, checkpoints)
        except Error:
            for call in calls:
                call.output.has_unsaved_text = True
            raise

    def save_id_soon(self, call: MeteredCall) -> None:
        """The generation id cannot wait a second: it is the only way to the bill after a crash."""
        self._identified.append(call)
        if not self._saving_ids or self._saving_ids.done():
            self._saving_ids = asyncio.create_task(self._save_ids())

    async def _save_ids(self) -> None:
        while self._identified:
            calls, self._identified = self._identified, []
            try:
                await self.save(calls)
            except Error as error:
                logger.warning("Could not save generation ids: %s", error)
            await asyncio.sleep(_SHORTEST_GAP_SECONDS)

    @transaction.atomic
    def _write(self, checkpoints: list[Checkpoint]) -> None:
        # `bulk_update` would take a third of a core to compose this for a thousand replies a second.
        with connection.cursor() as cursor:
            cursor.executemany(
                "UPDATE ledger_charge SET generation_id = %s, delivered_tokens = %s "
                "WHERE id = %s AND status = 'streaming'",
                [(each.generation_id, each.delivered_tokens, each.charge_id) for each in checkpoints],
            )
        self._store_texts(checkpoints)


def _checkpoint(call: MeteredCall) -> Checkpoint:
    output = call.output
    return Checkpoint(
        call.charge.pk, call.outcome.generation_id, output.tokens(), output.answer(), output.reasoning()
    )
