"""A supervised worker. It takes the listening socket's descriptor, and prints its id once it serves."""

import asyncio
import contextlib
import os
import socket
import sys

import django

from chatsite.server import process


def _report_ready() -> None:
    from chatsite.metering.heartbeat import WORKER_ID
    from chatsite.server.lifecycle import stop_now

    def on_orphaned() -> None:
        """The supervisor never writes to its pipe, so the only news on it is that the supervisor is gone."""
        asyncio.get_running_loop().remove_reader(sys.stdin)
        stop_now()

    asyncio.get_running_loop().add_reader(sys.stdin, on_orphaned)
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{WORKER_ID}\n".encode())
    # The supervisor reads no further.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


if __name__ == "__main__":
    process.prepare_to_serve()
    django.setup()
    process.run_worker(socket.socket(fileno=int(sys.argv[1])), _report_ready)
