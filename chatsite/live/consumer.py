"""The socket: turns frames into calls on the hub."""

from typing import Any

from channels.consumer import get_handler_name
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.db import Error
from django.utils import translation
from django.utils.translation import gettext as _

from chatsite import database
from chatsite.accounts.handshake import request_of
from chatsite.accounts.identity import Caller, identify
from chatsite.chat import limits
from chatsite.chat.refusals import Refusal, signed_out
from chatsite.config import Access
from chatsite.ledger.models import Interruption
from chatsite.live import frames
from chatsite.live.frames import Frame
from chatsite.live.hub import hub
from chatsite.live.tabs import Tab

# A closed tab, a reload or a navigation. Any other code is a drop, from which the page may return.
_CLEAN_CLOSES = (None, 1000, 1001, 1005)
_REFUSED = 4403
_TOO_FAST = 4429
_UNAVAILABLE = 4503


class ChatConsumer(AsyncWebsocketConsumer):
    """It has no channel: the hub has one for the whole process, so sockets outlive a Redis outage."""

    _tab: Tab | None = None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self.scope, self.base_send = scope, send
        try:
            # Channels' own loop makes a task for every message, to wait on a channel layer as well.
            while True:
                await self.dispatch(await receive())
        except StopConsumer:
            pass
        finally:
            if self._tab:
                hub.listening.leave(self._tab, Interruption.DISCONNECTED)

    async def dispatch(self, message: Any) -> None:
        """Channels' own first waits for a thread that every socket shares, which would delay a Stop."""
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        request = request_of(self.scope)
        language = translation.get_language_from_request(request)
        translation.activate(language)
        await self.accept()
        try:
            has_sign_in = settings.SESSION_COOKIE_NAME in request.COOKIES
            caller = _admitted(await database.read(identify, request) if has_sign_in else identify(request))
        except Refusal as refusal:
            await self.send(frames.error(refusal).decode())
            await self.close(_REFUSED)
            return
        except Error:
            await self.close(_UNAVAILABLE)
            return
        self._tab, self._rate = Tab(caller, language, self.base_send, hub.outbox), limits.FrameRate()
        hub.tabs.add(self._tab)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        tab = self._tab
        if not tab or not tab.is_open:
            return
        if not self._rate.allows(len(text_data or bytes_data or "")):
            message = _("Too many frames: the limit is %(limit)s a second.")
            tab.deliver(frames.error(Refusal("too_fast", message % {"limit": limits.FRAMES_PER_SECOND})))
            tab.close(_TOO_FAST)
            hub.listening.leave(tab, "")
            return
        frame: Frame = {}
        try:
            frame = frames.decode(text_data)
            _obey(tab, frame)
        except Refusal as refusal:
            tab.deliver(frames.error(refusal, frames.echo(frame, "chat"), frames.echo(frame, "id")))
        # A burst of frames with long answers must not pile up here, out of the server's sight.
        await hub.outbox.flush()

    async def websocket_disconnect(self, message: Any) -> None:
        if self._tab and message.get("code") in _CLEAN_CLOSES:
            hub.listening.leave(self._tab, "")
        raise StopConsumer


def _admitted(caller: Caller | None) -> Caller:
    access = settings.CHATSITE.access
    if caller is None:
        if access is Access.ACCOUNTS:
            raise signed_out()
        raise Refusal("no_cookie", _("This site needs its cookie to keep your chats. Allow it and reload."))
    if access is not Access.LOCAL and not hub.tabs.has_room_for(caller):
        raise Refusal("too_many_sockets", _("Too many tabs are open on this site. Close some and reload."))
    return caller


def _obey(tab: Tab, frame: Frame) -> None:
    match frame.get("type"):
        case "send":
            hub.sending.send(tab, frames.read_new_turn(frame))
        case "stop":
            hub.stop(tab, frames.read_uuid(frame, "chat"), frames.optional_uuid(frame, "id"))
        case "watch":
            tab.policy = frames.optional_uuid(frame, "policy")
            hub.listening.watch(tab, frames.optional_uuid(frame, "chat"))
        case "ping":
            tab.deliver(b'{"type":"pong"}')
        case _:
            raise Refusal("unknown_type", _("Unknown frame type: it must be send, stop, watch or ping."))
