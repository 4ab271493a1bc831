"""Imports the libraries once, then forks a process for each script that tests/support/forks.py asks for.

Those imports are two thirds of what starting a site costs. Nothing of chatsite is loaded before the fork.
"""

import contextlib
import gc
import json
import os
import runpy
import signal
import socket
import sys
from importlib import import_module
from pathlib import Path

# None of these reads Django's settings, starts a thread or chooses an event loop.
LIBRARIES = """
    aiohttp autobahn.twisted.websocket cryptography.fernet django.contrib.admin django.core.asgi
    django.core.management.commands.migrate django.db.backends.postgresql.base django.db.backends.sqlite3.base
    django.test django.views.generic dotenv environ httpx psycopg_pool redis.asyncio tenacity tqdm
    twisted.internet.asyncioreactor twisted.internet.endpoints twisted.web.http uvloop
"""


def reap(*_):
    """Ignoring the signal would also do, but would leave the sites out of the test run's CPU time."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def fork_for_each_request():
    """Returns only in a fork, with the request's descriptors. Ends with the test run."""
    signal.signal(signal.SIGCHLD, reap)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 3)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    sys.exit()


def fork_and_report(channel):
    """Returns the command in a second fork. The first stays to report its id, and then its exit code."""
    with os.fdopen(channel, "rb") as reader:
        command = json.loads(reader.readline())
        if not (pid := os.fork()):
            return command
        try:
            os.write(channel, b"%11d" % pid)
            os.write(channel, b"%11d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)


def become(args, env, cwd, stdout, stderr):
    for target, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(descriptor, target)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = args[1:]
    sys.path[:0] = [os.fspath(Path(sys.argv[0]).parent), env["PYTHONPATH"]]
    sys.modules.pop("sitecustomize", None)
    import_module("sitecustomize")
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for name in LIBRARIES.split():
        import_module(name)
    gc.freeze()
    gc.enable()
    channel, stdout, stderr = fork_for_each_request()
    become(**fork_and_report(channel), stdout=stdout, stderr=stderr)
