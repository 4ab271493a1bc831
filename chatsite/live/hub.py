"""This process's sockets and replies. It joins their parts up, and routes the workers' messages."""

from typing import Any
from uuid import UUID

from chatsite import database
from chatsite.chat.answers import store_unfinished
from chatsite.ledger.models import Interruption, Status
from chatsite.live.frames import Frame
from chatsite.live.listening import Listening
from chatsite.live.outbox import Outbox
from chatsite.live.peers import EVERYONE, PeerMessage, Peers
from chatsite.live.remote import RemoteListeners, RemoteReplies
from chatsite.live.reply import Replies
from chatsite.live.sending import Sending
from chatsite.live.stops import RemoteStops
from chatsite.live.tabs import Tab, Tabs
from chatsite.live.tasks import TabTasks
from chatsite.metering.meter import Meter

RECONNECT = 4401


class Hub:
    def __init__(self) -> None:
        self.tabs, self.replies, self._tasks = Tabs(), Replies(), TabTasks()
        self.outbox = Outbox()
        self.meter = Meter(store_unfinished)
        self.peers = Peers(self._hear)
        self.remote_listeners = RemoteListeners(self.peers, self.replies)
        self.remote_replies = RemoteReplies(self.peers)
        self.remote_stops = RemoteStops(self.peers, self._tasks)
        self.listening = Listening(self.tabs, self.replies, self.remote_replies, self._tasks)
        self.sending = Sending(self.meter, self.replies, self.listening, self._tasks, self.announce)

    def stop(self, tab: Tab, chat: UUID, id: UUID | None = None) -> None:
        running = self.replies.find(tab.caller.key, chat, id)
        find = self.sending.own_replies if running else self.sending.opening_replies
        for reply in find(tab, chat, id):
            reply.call.stop(Status.STOPPED, Interruption.VISITOR)
        if not running:
            self.remote_stops.request(tab, chat, id)

    def announce(self, visitor_key: str, activity: Frame) -> None:
        self.publish("activity", visitor=visitor_key, frame=activity)

    def publish(self, kind: str, **fields: Any) -> None:
        """Act on it here and on every other worker."""
        self._hear("", {"kind": kind, **fields})
        self.peers.send(EVERYONE, kind, **fields)

    def _hear(self, worker: str, message: PeerMessage) -> None:
        match message["kind"]:
            case "activity":
                self.listening.tell_pages(message["visitor"], message["frame"])
            case "frame":
                self.remote_replies.pass_on(message)
            case "listen":
                self.remote_listeners.listen(worker, message)
            case "leave":
                self.remote_listeners.leave(message["tab"], message["id"], message["cause"])
            case "stop":
                self.remote_listeners.stop(message)
            case "stop_charges":
                for charge_id in message["ids"]:
                    self.meter.stop(charge_id, message["reason"])
            case "access":
                for tab in self.tabs.of(message["visitor"]):
                    self._tasks.start(tab, self._dismiss_if_outdated(tab))

    async def _dismiss_if_outdated(self, tab: Tab) -> None:
        if tab.caller.user_id is None or not await database.read(tab.caller.is_current):
            self.listening.leave(tab, Interruption.SIGNED_OUT)
            tab.close(RECONNECT)


hub = Hub()
