"""Saves all of this process's running replies in one transaction, so that a crash loses about a second."""

import asyncio
import logging
from collections.abc import Mapping
from typing import NamedTuple
from uuid import UUID

from django.db import Error, transaction

from chatsite import database, rows
from chatsite.chat.models import Turn
from chatsite.ledger.charges import CallResult, close_charge
from chatsite.ledger.models import Charge, Interruption, Status
from chatsite.live.reply import Reply
from chatsite.metering.heartbeat import WORKER_ID
from chatsite.upstream.events import Outcome

logger = logging.getLogger(__name__)

INTERVAL_SECONDS = 1.0
_SHORTEST_GAP_SECONDS = 0.02


class Progress(NamedTuple):
    charge: tuple[int, int, str]
    turn: tuple[int, str, str]


class Checkpoints:
    def __init__(self, replies: Mapping[UUID, Reply]) -> None:
        self._replies = replies
        self._identified: list[Reply] = []
        self._strays: set[int] = set()
        self._saving_ids: asyncio.Task[None] | None = None
        self._have_run: set[int] = set()
        self.may_have_strays = False

    def note_unclosed(self, charge_id: int) -> None:
        """Its call may have been billed, unlike that of a stray that never started."""
        self._have_run.add(charge_id)

    def save_id_soon(self, reply: Reply) -> None:
        """The generation id cannot wait a second: it is the only way to the bill after a crash."""
        self._identified.append(reply)
        if not self._saving_ids or self._saving_ids.done():
            self._saving_ids = asyncio.create_task(self._save_ids())

    async def save_all(self) -> None:
        if not (self._replies or self.may_have_strays):
            return
        changed = {reply: reply.seq for reply in self._replies.values() if reply.seq != reply.saved_seq}
        running = await database.run(_write_and_read_stops, [_progress(reply) for reply in changed])
        for reply, seq in changed.items():
            reply.saved_seq = seq
            reply.show_cost_soon()
        for reply in self._replies.values():
            if reason := running.pop(reply.opened.charge.pk, ""):
                reply.stop(Status.STOPPED, reason)
        await self._close_strays(set(running))

    async def _save_ids(self) -> None:
        while self._identified:
            replies, self._identified = self._identified, []
            try:
                await database.run(_write, [_progress(reply) for reply in replies])
            except Error as error:
                logger.warning("Could not save generation ids: %s", error)
                for reply in replies:
                    reply.saved_seq = -1
            await asyncio.sleep(_SHORTEST_GAP_SECONDS)

    async def _close_strays(self, unclaimed: set[int]) -> None:
        """A commit can succeed and still report an error, leaving a charge that no reply runs."""
        strays, self._strays = unclaimed & self._strays, unclaimed
        self.may_have_strays = bool(unclaimed)
        for charge_id in strays:
            report = CallResult(Status.FAILED, Interruption.CRASH, Outcome(charge_id in self._have_run))
            await database.run(transaction.atomic(close_charge), charge_id, report)


def _progress(reply: Reply) -> Progress:
    return Progress(
        (reply.opened.charge.pk, reply.transcript.tokens(), reply.outcome.generation_id),
        (reply.opened.turn.pk, reply.answer(), reply.transcript.reasoning()),
    )


@transaction.atomic
def _write(progress: list[Progress]) -> None:
    charges, turns = [each.charge for each in progress], [each.turn for each in progress]
    rows.update_many(Charge, ("delivered_tokens", "generation_id"), charges, "status = 'streaming'")
    rows.update_many(Turn, ("answer", "reasoning"), turns, "NOT is_written")


def _write_and_read_stops(progress: list[Progress]) -> dict[int, str]:
    """Returns the stop request, often empty, of each charge that runs under this worker."""
    if progress:
        _write(progress)
    running = Charge.objects.filter(status=Status.STREAMING, worker=WORKER_ID)
    return dict(running.values_list("id", "stop_request"))
