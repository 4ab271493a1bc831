"""Runs this process's replies from first frame to last, and connects tabs to them."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import Error
from django.utils.translation import gettext as _

from chatsite import database
from chatsite.chat.checkpoints import Checkpoints
from chatsite.chat.closing import close_reply
from chatsite.chat.opening import AlreadySent, Opened, open_reply
from chatsite.chat.signals import reply_ended
from chatsite.ledger.models import Interruption, Status
from chatsite.live import lookups
from chatsite.live.frames import Frame, NewTurn, Refusal, encode
from chatsite.live.peers import EVERYONE, Message, Peers
from chatsite.live.remote import Following, Hosting
from chatsite.live.reply import Reply
from chatsite.live.tabs import Tab, Tabs
from chatsite.metering.pacing import Pacer

logger = logging.getLogger(__name__)

RECONNECT = 4401


class Hub:
    def __init__(self) -> None:
        self.tabs = Tabs()
        self.replies: dict[UUID, Reply] = {}
        """By chat: those whose Charge is open."""
        self.is_accepting = True
        self.pacer = Pacer()
        self.checkpoints = Checkpoints(self.replies)
        self.peers = Peers(self._hear)
        self.hosting = Hosting(self.peers, self.replies)
        self.following = Following(self.peers)
        self._unfinished: set[Reply] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def send(self, tab: Tab, order: NewTurn) -> None:
        if any(reply.id == order.id for reply in tab.replies):
            return
        if not self.is_accepting:
            raise Refusal("restarting", _("The server is restarting. Try again in a moment."))
        if len(self._unfinished) >= settings.CHATSITE.max_streams:
            raise Refusal("at_capacity", _("The site is busy right now. Please try again in a moment."))
        ending = [each for each in self._own_replies(tab, order.chat) if each.is_ending]
        reply = Reply(order.chat, order.id, tab.caller.key, tab.language, tab)
        tab.replies.add(reply)
        self._unfinished.add(reply)
        self._serve(tab, self._conduct(tab, reply, order, ending), order.chat, order.id)

    def stop(self, tab: Tab, chat: UUID) -> None:
        for reply in self._own_replies(tab, chat):
            reply.stop(Status.STOPPED, Interruption.VISITOR)
        if not self._own_reply(tab, chat):
            tab.stopping = self._serve(tab, database.run(lookups.stop_elsewhere, tab.caller, chat), chat)

    def watch(self, tab: Tab, chat: UUID | None) -> None:
        """The tab goes on listening to the replies of chats that it showed before."""
        self.tabs.mark_as_page(tab)
        tab.showing = chat
        if chat and not self._admit(tab, chat):
            self._serve(tab, self._watch_stored(tab, chat), chat)

    def leave(self, tab: Tab, *, may_return: bool) -> None:
        if tab.is_open:
            tab.is_open = False
            self.tabs.remove(tab)
            self.following.leave(tab, may_return=may_return)
            for reply in tab.replies:
                reply.audience.leave(tab, may_return=may_return)

    def publish(self, kind: str, **fields: Any) -> None:
        """Act on news here and on every other worker."""
        self._hear("", {"kind": kind, **fields})
        self.peers.send(EVERYONE, kind, **fields)

    async def drain(self, patience: float) -> None:
        """Let replies finish for a while, then cancel the rest and close every Charge."""
        self.is_accepting = False
        if self._tasks and patience:
            await asyncio.wait(self._tasks, timeout=patience)
        for reply in self._unfinished:
            reply.stop(Status.FAILED, Interruption.SHUTDOWN)
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _conduct(self, tab: Tab, reply: Reply, order: NewTurn, ending: list[Reply]) -> None:
        try:
            # A send straight after a Stop must neither find the chat busy nor be hit by that Stop.
            for previous in ending:
                await previous.closed.wait()
            if tab.stopping:
                await tab.stopping
            await self._run(reply, await database.run(open_reply, tab.caller, order))
        except AlreadySent:
            tab.replies.discard(reply)
            await self._resume(tab, order)
        finally:
            reply.audience.dismiss()
            reply.closed.set()
            self._unfinished.discard(reply)
            for listener in reply.audience.listeners:
                if isinstance(listener, Tab):
                    listener.replies.discard(reply)

    async def _run(self, reply: Reply, opened: Opened) -> None:
        self.replies[reply.chat] = reply
        try:
            reply.begin(opened)
            self._announce(reply, {"running": str(reply.id), "title": opened.title})
            report = await reply.run(self.pacer.for_reply(), self.checkpoints.save_id_soon)
            charge, frame = await close_reply(opened.turn, report, reply.tell_of_slow_save)
        except Exception:
            self.checkpoints.note_unclosed(opened.charge.pk)
            raise
        finally:
            if self.replies.get(reply.chat) is reply:
                del self.replies[reply.chat]
        reply.closed.set()
        reply.audience.tell(encode(frame | {"seq": reply.seq}))
        self._announce(reply, {"running": None, "total": frame["total"]})
        reply_ended.send(Hub, charge=charge, stop_seconds=reply.stop_seconds)

    async def _resume(self, tab: Tab, order: NewTurn) -> None:
        if (running := self.replies.get(order.chat)) and running.id == order.id:
            if running not in tab.replies:
                self._admit(tab, order.chat)
        elif ended := await database.run_aside(lookups.stored_end, order.id):
            tab.deliver(encode(ended))
        elif tab.is_open and not self.following.includes(tab, str(order.id)):
            self.following.follow(tab, order.chat, str(order.id))

    async def _watch_stored(self, tab: Tab, chat: UUID) -> None:
        running, leaf = await database.run_aside(lookups.running_turn, tab.caller, chat)
        if not tab.is_open or self._admit(tab, chat):
            return
        if running:
            self.following.follow(tab, chat, str(running))
        else:
            tab.deliver(encode({"type": "idle", "chat": chat, "leaf": leaf}))

    def _own_reply(self, tab: Tab, chat: UUID) -> Reply | None:
        reply = self.replies.get(chat)
        return reply if reply and reply.visitor_key == tab.caller.key else None

    def _own_replies(self, tab: Tab, chat: UUID) -> set[Reply]:
        """Also those of this tab that are still opening."""
        running = self._own_reply(tab, chat)
        return {each for each in tab.replies if each.chat == chat} | ({running} if running else set())

    def _admit(self, tab: Tab, chat: UUID) -> bool:
        reply = self._own_reply(tab, chat)
        if reply and tab.is_open:
            tab.replies.add(reply)
            reply.admit(tab)
        return reply is not None

    def _announce(self, reply: Reply, news: Frame) -> None:
        self.publish("activity", visitor=reply.visitor_key, frame={"chat": str(reply.chat), **news})

    def _tell_pages(self, visitor_key: str, news: Frame) -> None:
        for tab in self.tabs.pages_of(visitor_key):
            tab.deliver(encode({"type": "activity", **news}))
            if news.get("running") and tab.showing and str(tab.showing) == news["chat"]:
                is_listening = self.replies.get(tab.showing) in tab.replies
                if not is_listening and not self._admit(tab, tab.showing):
                    self.following.follow(tab, tab.showing, news["running"])

    async def _dismiss_if_outdated(self, tab: Tab) -> None:
        if tab.caller.user_id is None or not await database.run(tab.caller.is_current):
            self.leave(tab, may_return=False)
            tab.close(RECONNECT)

    def _hear(self, worker: str, message: Message) -> None:
        match message["kind"]:
            case "activity":
                self._tell_pages(message["visitor"], message["frame"])
            case "frame":
                self.following.pass_on(
                    message["tab"], message["id"], message["frame"], is_last=message["last"]
                )
            case "listen":
                self.hosting.listen(worker, message)
            case "leave":
                self.hosting.leave(message)
            case "stop":
                for chat in message["chats"]:
                    if reply := self.replies.get(UUID(chat)):
                        reply.stop(Status.STOPPED, message["reason"])
            case "access":
                for tab in self.tabs.of(message["visitor"]):
                    self._serve(tab, self._dismiss_if_outdated(tab))

    def _serve(
        self, tab: Tab, work: Coroutine[Any, Any, None], chat: UUID | None = None, id: UUID | None = None
    ) -> asyncio.Task[None]:
        """Work runs in its own task, so that the socket can still hear a Stop, and outlives the socket."""
        task = asyncio.create_task(self._answering_errors(tab, work, chat, id))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _answering_errors(
        self, tab: Tab, work: Coroutine[Any, Any, None], chat: UUID | None, id: UUID | None
    ) -> None:
        try:
            await work
        except Refusal as refusal:
            tab.deliver(refusal.frame(chat, id))
        except Exception as error:
            logger.error("A frame could not be served: %r", error, exc_info=not isinstance(error, Error))
            self.checkpoints.may_have_strays = True
            message = _("The site cannot store messages right now. Please try again in a moment.")
            tab.deliver(Refusal("unavailable", message).frame(chat, id))


hub = Hub()
