import logging
from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from chatsite.server import process
from chatsite.server.startup import CannotStart, listen, prepare_site

_MOST_WORKERS = 256


class Command(BaseCommand):
    help = "Migrate the database, then serve the site under Daphne."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (%(default)s)")
        parser.add_argument("--port", type=int, default=8000, help="0 takes any free port (%(default)s)")
        parser.add_argument("--workers", type=int, default=1, help="more than one needs REDIS_URL")

    def handle(self, *, host: str, port: int, workers: int, verbosity: int, **_: Any) -> None:
        _check_workers(workers)
        listener = listen(host, port)
        if verbosity > 1:
            logging.getLogger("chatsite").setLevel(logging.DEBUG)
        greet = partial(print, prepare_site(listener.getsockname(), may_migrate=True), flush=True)
        if workers == 1:
            process.run_worker(listener, greet)
        else:
            from chatsite.server.supervisor import Supervisor

            Supervisor(listener, workers, greet).run()


def _check_workers(workers: int) -> None:
    if not 1 <= workers <= _MOST_WORKERS:
        raise CannotStart(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}.")
    if workers > 1 and not settings.CHATSITE.redis_url:
        raise CannotStart(
            f"--workers {workers} needs REDIS_URL: without Redis, a tab cannot follow a reply "
            "that runs on another worker."
        )
