"""Serves the application on a listening socket until SIGINT or SIGTERM."""

import socket

import uvloop
from aiohttp import web

from chatsite.gateway.app import build_app
from chatsite.gateway.launcher import BACKLOG
from chatsite.gateway.service import Gateway


def serve(gateway: Gateway, listener: socket.socket, prepare_local_model: bool) -> None:
    async def application() -> web.Application:
        if prepare_local_model and gateway.local:
            gateway.local.prepare()
        return build_app(gateway)

    web.run_app(
        application(),
        sock=listener,
        backlog=BACKLOG,
        # This is how a handler learns that its client has left.
        handler_cancellation=True,
        shutdown_timeout=0.1,
        access_log=None,
        print=None,
        loop=uvloop.new_event_loop(),
    )
