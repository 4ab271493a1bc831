"""Lets a tab listen to a reply that runs on another worker."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from uuid import UUID

import orjson
from django.db import Error
from django.utils import translation

from chatsite import database
from chatsite.ledger.models import Interruption, Status
from chatsite.live.endings import bare_end_frame, end_frame, stored_turns
from chatsite.live.frames import Frame, encode
from chatsite.live.peers import EVERYONE, PeerMessage, Peers
from chatsite.live.reply import Replies, Reply
from chatsite.live.tabs import Tab

RENEW_SECONDS = 1.0
_LEASE_SECONDS = 4.0
_IN_FLIGHT_SECONDS = 0.5


@dataclass(eq=False, slots=True)
class RemoteTab:
    """Takes the place of another worker's tab in a reply's audience."""

    peers: Peers
    worker: str
    tab: str
    reply: Reply
    renewed_at: float = 0.0

    def deliver(self, frame: bytes) -> None:
        is_last = self.reply.closed.is_set()
        self.peers.send(self.worker, "frame", tab=self.tab, id=str(self.reply.id), frame=frame, last=is_last)


class RemoteListeners:
    """The side that runs the reply. A tab whose lease lapses counts as a dropped connection."""

    def __init__(self, peers: Peers, replies: Replies) -> None:
        self._peers, self._replies = peers, replies
        self._tabs: dict[tuple[str, str], RemoteTab] = {}

    def listen(self, worker: str, message: PeerMessage) -> None:
        for reply in self._named_in(message):
            key = (message["tab"], message["id"])
            is_new = key not in self._tabs
            tab = self._tabs.setdefault(key, RemoteTab(self._peers, worker, message["tab"], reply))
            tab.renewed_at = time.monotonic()
            if is_new or message["from_start"]:
                reply.admit(tab)

    def stop(self, message: PeerMessage) -> None:
        begun_by = message.get("begun_by")
        for reply in self._named_in(message):
            if not begun_by or reply.call.charge.created_at.timestamp() <= begun_by:
                reply.call.stop(Status.STOPPED, Interruption.VISITOR)

    def leave(self, tab_id: str, id: str, cause: str) -> None:
        if tab := self._tabs.pop((tab_id, id), None):
            tab.reply.audience.leave(tab, cause)

    def expire(self) -> None:
        oldest = time.monotonic() - _LEASE_SECONDS
        for key, tab in list(self._tabs.items()):
            if tab.renewed_at < oldest:
                self.leave(*key, "" if tab.reply.call.is_ending else Interruption.DISCONNECTED)

    def _named_in(self, message: PeerMessage) -> list[Reply]:
        return self._replies.find(
            message["visitor"], UUID(message["chat"]), message["id"] and UUID(message["id"])
        )


@dataclass(eq=False, slots=True)
class _Followed:
    tab: Tab
    chat: UUID
    id: UUID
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


class RemoteReplies:
    """The side that holds the tab. It learns of the end from the database if no message brings it."""

    def __init__(self, peers: Peers) -> None:
        self._peers = peers
        self._by_tab: dict[str, dict[UUID, _Followed]] = {}
        self._looking: asyncio.Task[None] | None = None

    def follow(self, tab: Tab, chat: UUID, id: UUID) -> None:
        followed = self._by_tab.setdefault(tab.id, {})[id] = _Followed(tab, chat, id)
        self._ask(followed)

    def includes(self, tab: Tab, id: UUID) -> bool:
        return id in self._by_tab.get(tab.id, ())

    def forget(self, tab: Tab, id: UUID) -> None:
        if (of_tab := self._by_tab.get(tab.id, {})).pop(id, None) and not of_tab:
            del self._by_tab[tab.id]

    def leave(self, tab: Tab, cause: str) -> None:
        for id in self._by_tab.pop(tab.id, ()):
            self._peers.send(EVERYONE, "leave", tab=tab.id, id=str(id), cause=str(cause))

    def pass_on(self, message: PeerMessage) -> None:
        if followed := self._by_tab.get(message["tab"], {}).get(UUID(message["id"])):
            if message["last"]:
                self._end(followed, message["frame"])
            elif followed.advance(orjson.loads(message["frame"])):
                followed.tab.deliver(message["frame"])

    async def renew(self) -> None:
        everything = [followed for each in self._by_tab.values() for followed in each.values()]
        for followed in everything:
            self._ask(followed)
        # In its own task, so that a slow database cannot make the leases lapse.
        if everything and (not self._looking or self._looking.done()):
            self._looking = asyncio.create_task(self._ask_the_database(everything))

    async def _ask_the_database(self, everything: list[_Followed]) -> None:
        with contextlib.suppress(Error):
            endings = await database.run_aside(_endings, everything)
            # The reply's last text may still be on its way here, and must not come after its end.
            await asyncio.sleep(_IN_FLIGHT_SECONDS)
            for followed, frame in endings.items():
                self._end(followed, encode(frame))

    def _end(self, followed: _Followed, frame: bytes) -> None:
        if self.includes(followed.tab, followed.id):
            self.forget(followed.tab, followed.id)
            followed.tab.deliver(frame)

    def _ask(self, followed: _Followed) -> None:
        now = time.monotonic()
        from_start = followed.seq is None and now - followed.asked_from_start_at > RENEW_SECONDS
        if from_start:
            followed.asked_from_start_at = now
        tab, ids = followed.tab, {"chat": str(followed.chat), "id": str(followed.id)}
        self._peers.send(EVERYONE, "listen", tab=tab.id, visitor=tab.caller.key, **ids, from_start=from_start)


def _endings(everything: list[_Followed]) -> dict[_Followed, Frame]:
    turns = stored_turns({followed.id for followed in everything})
    endings = {}
    for followed in everything:
        if not (turn := turns.get(followed.id)):
            endings[followed] = bare_end_frame(followed.chat, followed.id, Status.STOPPED)
        elif turn.status != Status.STREAMING:
            with translation.override(followed.tab.language):
                endings[followed] = end_frame(turn, turn.charge)
    return endings
