"""Serves the application on a listening socket until SIGINT or SIGTERM."""

import socket

import uvloop
from aiohttp import web

from chatsite.gateway.app import build_app
from chatsite.gateway.launcher import BACKLOG
from chatsite.gateway.service import Gateway


def serve(gateway: Gateway, listener: socket.socket) -> None:
    web.run_app(
        build_app(gateway),
        sock=listener,
        backlog=BACKLOG,
        # This is how a handler learns that its client has left.
        handler_cancellation=True,
        shutdown_timeout=0.1,
        access_log=None,
        print=None,
        loop=uvloop.new_event_loop(),
    )
