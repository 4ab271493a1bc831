import logging
import socket
from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from chatsite.accounts.invitations import first_operator_path
from chatsite.catalog import startup as providers
from chatsite.catalog.models import Model
from chatsite.gateway.launcher import DemoGateway
from chatsite.server import process
from chatsite.server.startup import CannotStart, listen, prepared_database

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
        with ExitStack() as stack:
            with prepared_database():
                greeting = _greeting(listener, _apply_provider(stack))
            if workers == 1:
                process.run_worker(listener, lambda: self._say(greeting))
            else:
                from chatsite.server.supervisor import Supervisor

                Supervisor(listener, workers, lambda: self._say(greeting)).run()

    def _say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()


def _check_workers(workers: int) -> None:
    if not 1 <= workers <= _MOST_WORKERS:
        raise CannotStart(f"--workers must be from 1 to {_MOST_WORKERS}, not {workers}.")
    if workers > 1 and not settings.CHATSITE.redis_url:
        raise CannotStart(
            f"--workers {workers} needs REDIS_URL: without Redis, a tab cannot follow a reply "
            "that runs on another worker."
        )


def _apply_provider(stack: ExitStack) -> str:
    """Returns a line that says what answers."""
    config = settings.CHATSITE
    if config.provider:
        providers.apply_first_provider(config.provider)
    elif providers.has_operators_provider():
        providers.withdraw_started_providers()
    else:
        gateway = DemoGateway(config.local_model)
        stack.callback(gateway.stop)
        has_local_model = config.local_model.lower() != "off"
        providers.apply_demo_gateway(gateway.start(), has_local_model=has_local_model)
        name = "local" if has_local_model else "scripted"
        return (
            f"Provider: the demo gateway (pretend money), model {name}. "
            "For a real one, set CHATSITE_BASE_URL, CHATSITE_API_KEY and CHATSITE_MODEL."
        )
    offered = Model.objects.filter(is_enabled=True, provider__is_enabled=True)
    model = offered.select_related("provider").order_by("-is_default", "pk")[0]
    return f"Provider: {model.provider.name}, model {model.name}."


def _greeting(listener: socket.socket, provider_line: str) -> str:
    host, port = listener.getsockname()[:2]
    direct = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    address = settings.CHATSITE.public_url or direct
    lines = [f"chatsite is at {address}/" + ("" if address == direct else f" (listening on {direct})")]
    lines.append(provider_line)
    if path := first_operator_path():
        lines.append(f"Create the first operator with this one-time link: {address}{path}")
    return "\n".join(lines)
