"""A supervised worker. It takes the listening socket's descriptor, and prints its id once it serves."""

import contextlib
import os
import socket
import sys

import django

from chatsite.server import process


def _report_ready() -> None:
    from chatsite.metering.heartbeat import WORKER_ID

    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{WORKER_ID}\n".encode())
    # The supervisor reads no further.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


if __name__ == "__main__":
    process.prepare()
    django.setup()
    process.run_worker(socket.socket(fileno=int(sys.argv[1])), _report_ready, is_supervised=True)
