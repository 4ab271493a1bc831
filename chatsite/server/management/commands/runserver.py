import os
import subprocess
import sys
import threading
from typing import Any

from django.core.management.commands import runserver
from django.utils import autoreload

from chatsite.server import process, startup

_RELOAD = 3


class Command(runserver.Command):
    help = "Serve the site under Daphne, and restart it when the code changes. Run `migrate` first."
    addr: str
    port: str
    _serving: threading.Thread | None = None

    def run(self, **options: Any) -> None:
        if not options["use_reloader"]:
            self.inner_run(**options)
            return
        process.on_stop_signals(_exit_once)
        if autoreload.DJANGO_AUTORELOAD_ENV not in os.environ:
            sys.exit(_run_children())
        try:
            autoreload.start_django(autoreload.get_reloader(), self.inner_run, **options)
        finally:
            # The reloader ends the process without a word to the thread that serves.
            if self._serving:
                from chatsite.server.lifecycle import stop_now

                stop_now()
                self._serving.join()

    def inner_run(self, *_: Any, **options: Any) -> None:
        autoreload.raise_last_exception()
        if not options["skip_checks"]:
            self.check()
        with startup.exiting_on_failure():
            listener = startup.listen(self.addr, int(self.port))
            greeting = startup.prepare_site(listener.getsockname(), may_migrate=False)

        def greet() -> None:
            self._serving = threading.current_thread()
            print(greeting, flush=True)

        process.run_worker(listener, greet)


def _exit_once(*_: object) -> None:
    """After Ctrl-C the child gets a second signal from its parent, which must not cut its shutdown short."""
    process.on_stop_signals(lambda *_: None)
    sys.exit(0)


def _run_children() -> int:
    """Django's own loop answers a signal by killing its child, whose replies would stay open."""
    environment = os.environ | {autoreload.DJANGO_AUTORELOAD_ENV: "true"}
    while True:
        child = subprocess.Popen(autoreload.get_child_arguments(), env=environment)
        try:
            if child.wait() != _RELOAD:
                return child.returncode
        finally:
            child.terminate()
            child.wait()
