"""The ASGI application. It relies on the jobs that chatsite.server.lifecycle runs beside it."""

from typing import Any

from django.core.asgi import get_asgi_application

from chatsite.accounts.gate import Gate, Refused, Scope, refuse
from chatsite.accounts.password_queue import PasswordQueue
from chatsite.live.consumer import ChatConsumer
from chatsite.server.probes import Probes

_SOCKET_PATH = "/ws/chat/"

_pages = PasswordQueue(get_asgi_application())
_socket: Any = ChatConsumer.as_asgi()


async def _route(scope: Scope, receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        await _pages(scope, receive, send)
    elif scope["path"] == _SOCKET_PATH:
        await _socket(scope, receive, send)
    else:
        await refuse(scope, send, Refused(404, f"The only socket is at {_SOCKET_PATH}."))


application = Probes(Gate(_route))
