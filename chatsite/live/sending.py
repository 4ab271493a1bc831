"""Takes a message from its `send` frame to its `end` frame."""

from collections.abc import Callable
from uuid import UUID

from django.conf import settings
from django.utils.translation import gettext as _

from chatsite import database
from chatsite.chat.opening import open_reply
from chatsite.chat.planning import AlreadySent, NewTurn, TurnPlan
from chatsite.chat.refusals import Refusal
from chatsite.ledger.models import Charge, Interruption, Status
from chatsite.live.frames import Frame, encode
from chatsite.live.listening import Listening
from chatsite.live.reply import Replies, Reply, named
from chatsite.live.tabs import Tab
from chatsite.live.tasks import TabTasks
from chatsite.metering.meter import Meter
from chatsite.metering.signals import charge_ended


class Sending:
    def __init__(
        self,
        meter: Meter,
        replies: Replies,
        listening: Listening,
        tasks: TabTasks,
        announce: Callable[[str, Frame], None],
    ) -> None:
        self.is_accepting = True
        self._meter, self._replies, self._listening = meter, replies, listening
        self._tasks, self._announce = tasks, announce
        self._unfinished: set[Reply] = set()

    def send(self, tab: Tab, asked: NewTurn) -> None:
        if any(reply.id == asked.id for reply in tab.replies):
            return
        if not self.is_accepting:
            raise Refusal("restarting", _("The server is restarting. Try again in a moment."))
        if len(self._unfinished) >= settings.CHATSITE.max_streams:
            raise Refusal("at_capacity", _("The site is busy right now. Please try again in a moment."))
        ending = [each for each in self.own_replies(tab, asked.chat) if each.call.is_ending]
        reply = Reply(asked.chat, asked.id, tab.caller.key, tab.language, tab)
        tab.replies.add(reply)
        self._unfinished.add(reply)
        self._tasks.start(tab, self._answer(tab, reply, asked, ending), asked.chat, asked.id)

    def own_replies(self, tab: Tab, chat: UUID, id: UUID | None = None) -> set[Reply]:
        """Also those of this tab that are still opening."""
        return {*named(tab.replies, chat, id), *self._replies.find(tab.caller.key, chat, id)}

    def opening_replies(self, tab: Tab, chat: UUID, id: UUID | None) -> set[Reply]:
        """Of any of the visitor's tabs, such as one that has dropped. It looks at every reply."""
        return {each for each in named(self._unfinished, chat, id) if each.visitor_key == tab.caller.key}

    async def drain(self, patience: float) -> None:
        """Let replies finish for a while, then cancel the rest and close every Charge."""
        self.is_accepting = False
        if patience:
            await self._tasks.wait(patience)
        for reply in self._unfinished:
            reply.call.stop(Status.FAILED, Interruption.SHUTDOWN)
        await self._tasks.wait()

    async def _answer(self, tab: Tab, reply: Reply, asked: NewTurn, ending: list[Reply]) -> None:
        try:
            # A send straight after a Stop must neither find the chat busy nor be hit by that Stop.
            for previous in ending:
                await database.wait_unless_failing(previous.closed)
            if tab.stop_stored:
                await database.wait_unless_failing(tab.stop_stored)
            await self._run(reply, *await open_reply(tab.caller, asked))
        except AlreadySent:
            tab.replies.discard(reply)
            await self._listening.resume(tab, asked.chat, asked.id)
        finally:
            reply.audience.end_grace()
            reply.closed.set()
            self._unfinished.discard(reply)
            for listener in reply.audience.listeners:
                if isinstance(listener, Tab):
                    listener.replies.discard(reply)

    async def _run(self, reply: Reply, plan: TurnPlan, charge: Charge) -> None:
        self._replies.add(reply)
        try:
            reply.begin(plan, charge)
            self._tell_activity(reply, running=str(reply.id), title=plan.chat.title)
            charge = await self._meter.run(reply.call, reply)
        finally:
            self._replies.remove(reply)
        reply.closed.set()
        reply.audience.tell(encode(end := reply.end_frame(charge)))
        sibling = next((str(each.id) for each in self._replies.find(reply.visitor_key, reply.chat)), None)
        self._tell_activity(reply, running=sibling, **{"total": end["total"]} if "total" in end else {})
        charge_ended.send(Sending, charge=charge, stop_seconds=reply.call.stop_seconds)

    def _tell_activity(self, reply: Reply, **activity: str | None) -> None:
        self._announce(reply.visitor_key, {"chat": str(reply.chat), **activity})
