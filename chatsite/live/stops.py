"""Carries a Stop to another worker through both Redis and the database, since either may be down."""

import asyncio
import contextlib
from collections import deque
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from django.utils import timezone

from chatsite import database
from chatsite.accounts.identity import Caller
from chatsite.chat.refusals import Refusal
from chatsite.chat.running import store_stop
from chatsite.live.peers import EVERYONE, Peers
from chatsite.live.tabs import Tab
from chatsite.live.tasks import TabTasks

_MOST_UNSTORED = 1000


@dataclass(frozen=True, slots=True)
class _Stop:
    caller: Caller
    chat: UUID
    id: UUID | None
    begun_by: datetime | None = None
    """Keeps a repeat that names no reply from stopping one that began after the Stop."""


class RemoteStops:
    """Each is repeated until the database has it, even if its tab has closed."""

    def __init__(self, peers: Peers, tasks: TabTasks) -> None:
        self._peers, self._tasks = peers, tasks
        self._unstored: deque[_Stop] = deque(maxlen=_MOST_UNSTORED)

    def request(self, tab: Tab, chat: UUID, id: UUID | None) -> None:
        stop = _Stop(tab.caller, chat, id)
        self._tell(stop)
        tab.stop_stored = asyncio.Event()
        self._tasks.start(tab, self._store_first(stop, timezone.now(), tab.stop_stored), chat)

    def tell_again(self) -> None:
        for stop in self._unstored:
            self._tell(stop)

    async def store_again(self) -> None:
        for stop in list(self._unstored):
            with contextlib.suppress(Refusal):
                await _store(stop)
            if stop in self._unstored:
                self._unstored.remove(stop)

    async def _store_first(self, stop: _Stop, asked_at: datetime, tried: asyncio.Event) -> None:
        try:
            await _store(stop)
        except database.OUTAGES:
            # No error for the tab, since Redis may well have carried it.
            self._unstored.append(stop if stop.id else replace(stop, begun_by=asked_at))
        finally:
            tried.set()

    def _tell(self, stop: _Stop) -> None:
        names = {"visitor": stop.caller.key, "chat": str(stop.chat), "id": stop.id and str(stop.id)}
        self._peers.send(EVERYONE, "stop", **names, begun_by=stop.begun_by and stop.begun_by.timestamp())


async def _store(stop: _Stop) -> None:
    await database.run(store_stop, stop.caller, stop.chat, stop.id, stop.begun_by)
