"""Connects tabs to the replies that they should hear, on this worker or another."""

from uuid import UUID

from chatsite import database
from chatsite.chat.running import running_turns
from chatsite.ledger.models import Status
from chatsite.live.endings import end_frame, stored_turns
from chatsite.live.frames import Frame, encode
from chatsite.live.remote import RemoteReplies
from chatsite.live.reply import Replies
from chatsite.live.tabs import Tab, Tabs
from chatsite.live.tasks import TabTasks


class Listening:
    def __init__(self, tabs: Tabs, replies: Replies, remote: RemoteReplies, tasks: TabTasks) -> None:
        self._tabs, self._replies, self._remote, self._tasks = tabs, replies, remote, tasks

    def watch(self, tab: Tab, chat: UUID | None) -> None:
        """The tab goes on listening to the replies of chats that it showed before."""
        self._tabs.mark_as_page(tab)
        tab.showing = chat
        if chat and not self._join_here(tab, chat):
            self._tasks.start(tab, self._watch_stored(tab, chat), chat)

    def leave(self, tab: Tab, cause: str) -> None:
        if tab.is_open:
            tab.is_open = False
            self._tabs.remove(tab)
            self._remote.leave(tab, cause)
            for reply in tab.replies:
                reply.audience.leave(tab, cause)

    async def resume(self, tab: Tab, chat: UUID, id: UUID) -> None:
        """For a `send` that is repeated."""
        ended = None if self._replies.find(tab.caller.key, chat, id) else await database.read(_stored_end, id)
        if ended:
            tab.deliver(encode(ended))
        else:
            self._listen(tab, chat, id)

    def tell_pages(self, visitor_key: str, activity: Frame) -> None:
        for tab in self._tabs.pages_of(visitor_key):
            tab.deliver(encode({"type": "activity", **activity}))
            if activity.get("running") and tab.showing and str(tab.showing) == activity["chat"]:
                self._listen(tab, tab.showing, UUID(activity["running"]))

    async def _watch_stored(self, tab: Tab, chat: UUID) -> None:
        running, leaf = await database.read(running_turns, tab.caller, chat)
        if not tab.is_open or self._join_here(tab, chat):
            return
        for id in running:
            self._remote.follow(tab, chat, id)
        if not running:
            tab.deliver(encode({"type": "idle", "chat": chat, "leaf": leaf}))

    def _listen(self, tab: Tab, chat: UUID, id: UUID) -> None:
        if not tab.is_open or any(reply.id == id for reply in tab.replies):
            return
        if self._join_here(tab, chat, id):
            # Between its commit and its start here, it looks like another worker's.
            self._remote.forget(tab, id)
        elif not self._remote.includes(tab, id):
            self._remote.follow(tab, chat, id)

    def _join_here(self, tab: Tab, chat: UUID, id: UUID | None = None) -> bool:
        found = self._replies.find(tab.caller.key, chat, id)
        for reply in found:
            tab.replies.add(reply)
            reply.admit(tab)
        return bool(found)


def _stored_end(id: UUID) -> Frame | None:
    turn = stored_turns([id]).get(id)
    return end_frame(turn, turn.charge) if turn and turn.status != Status.STREAMING else None
