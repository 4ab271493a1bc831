"""Lets a tab listen to a reply that runs on another worker."""

import asyncio
import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

import orjson
from django.db import Error
from django.utils import translation

from chatsite import database
from chatsite.chat.models import Turn
from chatsite.chat.summaries import end_frame
from chatsite.ledger.models import Status
from chatsite.live.frames import Frame, encode
from chatsite.live.peers import EVERYONE, Message, Peers
from chatsite.live.reply import Reply
from chatsite.live.tabs import Tab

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


@dataclass(eq=False, slots=True)
class _Followed:
    tab: Tab
    chat: UUID
    id: str
    asked_from_start_at: float = 0.0
    seq: int | None = None
    """None until a `start` arrives, and again once Redis has lost some text."""

    def advance(self, frame: Frame) -> bool:
        """Whether the frame carries on from what the tab has."""
        if frame["type"] == "start":
            self.seq = frame["seq"]
        elif self.seq is not None and "seq" in frame:
            self.seq = frame["seq"] if frame["seq"] == self.seq + 1 else None
        return self.seq is not None


class Following:
    """The side that holds the tab. It learns of the end from the database if no message brings it."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._by_tab: dict[str, dict[str, _Followed]] = {}
        self._looking: asyncio.Task[None] | None = None

    def follow(self, tab: Tab, chat: UUID, id: str) -> None:
        followed = self._by_tab.setdefault(tab.id, {})[id] = _Followed(tab, chat, id)
        self._ask(followed)

    def includes(self, tab: Tab, id: str) -> bool:
        return id in self._by_tab.get(tab.id, ())

    def leave(self, tab: Tab, *, may_return: bool) -> None:
        for id in self._by_tab.pop(tab.id, ()):
            self._peers.send(EVERYONE, "leave", tab=tab.id, id=id, may_return=may_return)

    def pass_on(self, tab_id: str, id: str, frame: bytes, *, is_last: bool) -> None:
        if not (followed := self._by_tab.get(tab_id, {}).get(id)):
            return
        if is_last or followed.advance(orjson.loads(frame)):
            followed.tab.deliver(frame)
        if is_last:
            del self._by_tab[tab_id][id]
            if not self._by_tab[tab_id]:
                del self._by_tab[tab_id]

    async def renew(self) -> None:
        everything = [followed for each in self._by_tab.values() for followed in each.values()]
        for followed in everything:
            self._ask(followed)
        # In its own task, so that a slow database cannot make the leases lapse.
        if everything and (not self._looking or self._looking.done()):
            self._looking = asyncio.create_task(self._pass_on_stored_ends(everything))

    async def _pass_on_stored_ends(self, everything: list[_Followed]) -> None:
        with contextlib.suppress(Error):
            endings = await database.run_aside(_endings, everything)
            # The reply's last text may still be on its way here, and must not come after its end.
            await asyncio.sleep(_IN_FLIGHT_SECONDS)
            for followed, frame in endings.items():
                self.pass_on(followed.tab.id, followed.id, encode(frame), is_last=True)

    def _ask(self, followed: _Followed) -> None:
        now, tab = time.monotonic(), followed.tab
        from_start = followed.seq is None and now - followed.asked_from_start_at > RENEW_SECONDS
        if from_start:
            followed.asked_from_start_at = now
        fields = {"tab": tab.id, "visitor": tab.caller.key, "chat": str(followed.chat), "id": followed.id}
        self._peers.send(EVERYONE, "listen", **fields, from_start=from_start)


def _endings(everything: list[_Followed]) -> dict[_Followed, Frame]:
    stored = Turn.objects.filter(key__in={followed.id for followed in everything}).select_related("charge")
    turns = {str(turn.key): turn for turn in stored.defer("prompt", "answer", "reasoning")}
    endings = {}
    for followed in everything:
        if not (turn := turns.get(followed.id)):
            endings[followed] = {"type": "end", "chat": followed.chat, "id": followed.id, "status": "stopped"}
        elif turn.charge.status != Status.STREAMING:
            with translation.override(followed.tab.language):
                endings[followed] = end_frame(turn, turn.charge)
    return endings
