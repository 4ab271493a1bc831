from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from chatsite.gateway import cli


class Command(BaseCommand):
    help = "Serve the demo gateway alone, under /v1."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        cli.add_arguments(parser)

    def handle(self, **options: Any) -> None:
        cli.run(options)
