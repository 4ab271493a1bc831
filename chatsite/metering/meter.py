"""Runs this process's calls until their charges are closed, and keeps them in step with the database."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import partial

import tenacity
from django.db import Error

from chatsite import database
from chatsite.ledger.learning import remember_window
from chatsite.ledger.models import Charge, Interruption, Status
from chatsite.metering.call import CallOwner, MeteredCall
from chatsite.metering.checkpoints import Checkpoints, StoreTexts
from chatsite.metering.closing import close_ownerless, close_with_text
from chatsite.metering.heartbeat import WORKER_ID
from chatsite.metering.pacing import Pacer

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 1.0
_NOTICEABLE_SECONDS = 3


class Meter:
    def __init__(self, store_texts: StoreTexts) -> None:
        self.pacer = Pacer()
        self._calls: dict[int, MeteredCall] = {}
        self._checkpoints = Checkpoints(store_texts)
        self._strays: set[int] = set()
        self._left_open: set[int] = set()

    async def run(self, call: MeteredCall, owner: CallOwner) -> Charge:
        """Makes the request, and returns its charge once that is closed."""
        charge_id = call.charge.pk
        self._calls[charge_id] = call
        try:
            result = await call.run(owner, self.pacer.for_reply(), self._checkpoints.save_id_soon)
            if call.named_window and call.charge.model_id:
                with contextlib.suppress(Error):
                    await database.run(remember_window, call.charge.model_id, call.named_window)
            return await _close(partial(close_with_text, charge_id, result, owner.store_text), owner)
        except Exception:
            self._left_open.add(charge_id)
            raise
        finally:
            del self._calls[charge_id]

    def stop(self, charge_id: int, reason: str) -> None:
        if call := self._calls.get(charge_id):
            call.stop(Status.STOPPED, reason)

    async def checkpoint(self) -> None:
        """Also obeys stored Stop requests, and ends a call whose charge another worker has swept."""
        calls = dict(self._calls)
        stop_requests = await database.read(_stop_requests)
        for charge_id, call in calls.items():
            if charge_id not in stop_requests:
                call.stop(Status.FAILED, Interruption.CRASH)
            elif reason := stop_requests[charge_id]:
                call.stop(Status.STOPPED, reason)
        await self._close_strays(stop_requests.keys() - calls.keys() - self._calls.keys())
        await self._checkpoints.save([call for call in self._calls.values() if call.output.has_unsaved_text])

    async def _close_strays(self, unclaimed: set[int]) -> None:
        """An opening can report an error and still commit, even much later.

        A charge that has just opened is unclaimed too, so a stray is one that is seen twice.
        """
        strays, self._strays = unclaimed & self._strays, unclaimed
        for charge_id in strays:
            await database.run(
                partial(close_ownerless, charge_id, may_be_billed=charge_id in self._left_open)
            )
            self._left_open.discard(charge_id)


def _stop_requests() -> dict[int, str]:
    """For each charge that runs under this worker. Most are empty."""
    running = Charge.objects.filter(status=Status.STREAMING, worker=WORKER_ID)
    return dict(running.values_list("id", "stop_request"))


async def _close(write: Callable[[], Charge], owner: CallOwner) -> Charge:
    delay = asyncio.get_running_loop().call_later(_NOTICEABLE_SECONDS, owner.note_slow_save)
    try:
        return await database.run(write)
    except database.OUTAGES:
        # Not for the first try: each run of tenacity leaves a cycle for the garbage collector.
        return await _write_patiently(write)
    finally:
        delay.cancel()


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(database.OUTAGES),
    wait=tenacity.wait_random_exponential(multiplier=0.1, max=3),
    before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
)
async def _write_patiently(write: Callable[[], Charge]) -> Charge:
    return await database.run(write)
