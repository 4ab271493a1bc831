"""Python scripts that start with their libraries already imported."""

import atexit
import contextlib
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import weakref
from functools import cache
from pathlib import Path

NUMBER_BYTES = 11


class ForkedProcess:
    """Stands in for `subprocess.Popen`."""

    def __init__(self, args, env, cwd, stdout, stderr):
        self.args, self.returncode = args, None
        self._channel, theirs = socket.socketpair()
        weakref.finalize(self, self._channel.close)
        with theirs:
            socket.send_fds(_fork_server(), [b"."], [each.fileno() for each in (theirs, stdout, stderr)])
        command = json.dumps({"args": args, "env": env, "cwd": cwd}, default=os.fspath)
        self._channel.sendall(f"{command}\n".encode())
        self.pid = self._read_number()

    def wait(self, timeout=None):
        if self.returncode is None:
            with selectors.DefaultSelector() as selector:
                selector.register(self._channel, selectors.EVENT_READ)
                if not selector.select(timeout):
                    raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._read_number()
        return self.returncode

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _read_number(self):
        return int(self._channel.recv(NUMBER_BYTES, socket.MSG_WAITALL))


@cache
def _fork_server():
    ours, theirs = socket.socketpair()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with theirs:
        command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
        server = subprocess.Popen(command, stdin=theirs, env=environment)
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours
