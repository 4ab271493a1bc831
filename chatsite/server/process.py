"""Prepares the interpreter to serve: signals, open files, the event loop and lean imports."""

import asyncio
import contextlib
import gc
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_OPEN_FILES = 65_536
# Replies leave no cycles, and a full collection beside 1,000 of them would stall each for 0.1 s.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
# Twisted, autobahn and httpx load these if they can: for serving TLS, for WAMP and for command lines.
_UNUSED_MODULES = ("OpenSSL", "cbor2", "click", "httpx._main")


def prepare() -> None:
    """Call it before Django is set up."""
    # Imports make no garbage worth looking for. See `freeze_startup_objects`.
    gc.disable()
    for number in STOP_SIGNALS:
        # Until a worker runs, nothing needs tidying: transactions roll back and children follow.
        signal.signal(number, lambda *_: os._exit(0))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    for name in _UNUSED_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    _import_aiohttp_without_certificates()


def _import_aiohttp_without_certificates() -> None:
    """Its import loads the system's certificates twice, for defaults that chatsite.upstream never uses."""
    chosen = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    import aiohttp  # noqa: F401

    del os.environ["SSL_CERT_FILE"]
    if chosen is not None:
        os.environ["SSL_CERT_FILE"] = chosen


def freeze_startup_objects() -> None:
    """What exists once start-up is over stays for good, so no collection needs to walk it."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()


def run_worker(listener: socket.socket, on_ready: Callable[[], None], *, is_supervised: bool = False) -> None:
    import uvloop

    # Daphne makes its event loop when it is first imported, and must come before the rest of Twisted.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    import daphne.server  # noqa: F401

    from chatsite.server.worker import Worker

    Worker(listener, on_ready, is_supervised=is_supervised).run()
