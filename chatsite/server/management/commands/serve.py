import asyncio
import socket
import sys
from argparse import ArgumentParser
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command

from chatsite.catalog import startup
from chatsite.gateway.launcher import DemoGateway


class Command(BaseCommand):
    help = "Migrate the database, then serve the site under Daphne."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        try:
            listener = socket.create_server((host, port), backlog=2048)
        except OSError as error:
            raise CommandError(f"Cannot listen on {host} port {port}: {error.strerror}") from None
        listener.setblocking(False)
        call_command("migrate", verbosity=0, skip_checks=True)
        with ExitStack() as stack:
            self._apply_provider(stack)
            self.stdout.write(f"chatsite is at http://{host}:{listener.getsockname()[1]}/")
            self.stdout.flush()
            if sys.platform != "win32":
                import uvloop

                # Daphne makes its event loop when it is first imported.
                asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
            from chatsite.server.worker import Worker

            Worker(listener).run()

    def _apply_provider(self, stack: ExitStack) -> None:
        config = settings.CHATSITE
        if config.provider:
            startup.apply_first_provider(config.provider)
        elif startup.has_operators_provider():
            startup.withdraw_started_providers()
        else:
            gateway = DemoGateway(config.local_model)
            stack.callback(gateway.stop)
            startup.apply_demo_gateway(gateway.start(), has_local_model=config.local_model.lower() != "off")
