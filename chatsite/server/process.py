"""Prepares the process before Django is set up, and runs Daphne in it."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import socket
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_OPEN_FILES = 65_536
# Replies leave no cycles, and a full collection beside 1,000 of them would stall each for 0.1 s.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def configure() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "chatsite.settings"
    # The database and its backups hold chats, and may be in a folder that others can read.
    os.umask(0o077)


def on_stop_signals(handler: Callable[..., None]) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, handler)


def prepare_to_serve() -> None:
    # Imports make no garbage worth looking for. See `freeze_startup_objects`.
    gc.disable()
    # Until a worker runs, nothing needs tidying: transactions roll back and children follow.
    on_stop_signals(lambda *_: os._exit(0))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def freeze_startup_objects() -> None:
    """What exists once start-up is over stays for good, so no collection needs to walk it."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()


def run_worker(listener: socket.socket, on_ready: Callable[[], None]) -> None:
    import uvloop

    # Daphne makes its event loop when it is first imported.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    from chatsite.routing import application
    from chatsite.server import lifecycle
    from chatsite.server.daphne_server import BoundedServer

    server = BoundedServer(application, listener)
    lifecycle.start(on_ready, server.close_connections)
    server.run()
