"""Lets a tab listen to a reply that runs on another worker."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from django.db import Error
from django.utils import translation

from chatsite import database
from chatsite.chat.frames import encode
from chatsite.chat.models import Turn
from chatsite.chat.peers import EVERYONE, Message, Peers
from chatsite.chat.reply import Reply
from chatsite.chat.summaries import end_frame
from chatsite.chat.tabs import Tab
from chatsite.ledger.models import Status

RENEW_SECONDS = 1.0
_LEASE_SECONDS = 4.0
_IN_FLIGHT_SECONDS = 0.5


@dataclass(eq=False, slots=True)
class StandIn:
    """Takes the place of another worker's tab in a reply's audience."""

    peers: Peers
    worker: str
    tab: str
    reply: Reply
    renewed_at: float = 0.0

    def deliver(self, frame: bytes) -> None:
        is_last = self.reply.closed.is_set()
        self.peers.send(self.worker, "frame", tab=self.tab, id=str(self.reply.id), frame=frame, last=is_last)


class Hosting:
    """The side that runs the reply. A stand-in whose lease lapses counts as a dropped connection."""

    def __init__(self, peers: Peers, replies: Mapping[UUID, Reply]) -> None:
        self._peers, self._replies = peers, replies
        self._stand_ins: dict[tuple[str, str], StandIn] = {}

    def listen(self, worker: str, message: Message) -> None:
        reply = self._replies.get(UUID(message["chat"]))
        if not reply or (str(reply.id), reply.visitor_key) != (message["id"], message["visitor"]):
            return
        key = (message["tab"], message["id"])
        is_new = key not in self._stand_ins
        stand_in = self._stand_ins.setdefault(key, StandIn(self._peers, worker, message["tab"], reply))
        stand_in.renewed_at = time.monotonic()
        if is_new or message["from_start"]:
            reply.admit(stand_in)

    def leave(self, message: Message) -> None:
        if stand_in := self._stand_ins.pop((message["tab"], message["id"]), None):
            stand_in.reply.audience.leave(stand_in, may_return=message["may_return"])

    def expire(self) -> None:
        oldest = time.monotonic() - _LEASE_SECONDS
        for (tab, id), stand_in in list(self._stand_ins.items()):
            if stand_in.renewed_at < oldest:
                self.leave({"tab": tab, "id": id, "may_return": not stand_in.reply.is_ending})


class Following:
    """The side that holds the tab. It learns of the end from the database if no message brings it."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._followed: dict[str, dict[str, tuple[Tab, UUID]]] = {}
        self._looking: asyncio.Task[None] | None = None

    def follow(self, tab: Tab, chat: UUID, id: str) -> None:
        self._followed.setdefault(tab.id, {})[id] = (tab, chat)
        self._ask(tab, chat, id, from_start=True)

    def includes(self, tab: Tab, id: str) -> bool:
        return id in self._followed.get(tab.id, ())

    def leave(self, tab: Tab, *, may_return: bool) -> None:
        for id in self._followed.pop(tab.id, ()):
            self._peers.send(EVERYONE, "leave", tab=tab.id, id=id, may_return=may_return)

    def pass_on(self, tab_id: str, id: str, frame: bytes, *, is_last: bool) -> None:
        followed = self._followed.get(tab_id, {})
        if id in followed:
            followed[id][0].deliver(frame)
            if is_last:
                del followed[id]
                if not followed:
                    del self._followed[tab_id]

    async def renew(self) -> None:
        followed = [(tab, chat, id) for each in self._followed.values() for id, (tab, chat) in each.items()]
        for tab, chat, id in followed:
            self._ask(tab, chat, id, from_start=False)
        # In its own task, so that a slow database cannot make the leases lapse.
        if followed and (not self._looking or self._looking.done()):
            self._looking = asyncio.create_task(self._pass_on_stored_ends(followed))

    async def _pass_on_stored_ends(self, followed: list[tuple[Tab, UUID, str]]) -> None:
        with contextlib.suppress(Error):
            endings = await database.run_aside(_endings, followed)
            # The reply's last text may still be on its way here, and must not come after its end.
            await asyncio.sleep(_IN_FLIGHT_SECONDS)
            for tab_id, id, frame in endings:
                self.pass_on(tab_id, id, frame, is_last=True)

    def _ask(self, tab: Tab, chat: UUID, id: str, *, from_start: bool) -> None:
        fields = {"tab": tab.id, "visitor": tab.caller.key, "chat": str(chat), "id": id}
        self._peers.send(EVERYONE, "listen", **fields, from_start=from_start)


def _endings(followed: list[tuple[Tab, UUID, str]]) -> list[tuple[str, str, bytes]]:
    stored = Turn.objects.filter(key__in={id for _, _, id in followed}).select_related("charge")
    turns = {str(turn.key): turn for turn in stored.defer("prompt", "answer", "reasoning")}
    endings = []
    for tab, chat, id in followed:
        if id not in turns:
            endings.append((tab.id, id, encode({"type": "end", "chat": chat, "id": id, "status": "stopped"})))
        elif turns[id].charge.status != Status.STREAMING:
            with translation.override(tab.language):
                endings.append((tab.id, id, encode(end_frame(turns[id], turns[id].charge))))
    return endings
