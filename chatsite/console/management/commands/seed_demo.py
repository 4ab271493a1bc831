from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from django.core.management import call_command
from django.core.management.base import BaseCommand, CommandError
from tqdm import tqdm

from chatsite.console.demo import history

MOST_REPLIES = 20_000_000
MOST_DAYS = 3650


def whole_number(text: str) -> int:
    return int(text.replace(",", ""))


class Command(BaseCommand):
    help = "Fill the database with pretend history for the console, or remove that history."

    def add_arguments(self, parser: ArgumentParser) -> None:
        action = parser.add_mutually_exclusive_group()
        action.add_argument("--replies", type=whole_number, default=5000, help="how many (default: 5000)")
        action.add_argument("--remove", action="store_true", help="remove all seeded history, and no more")
        parser.add_argument("--days", type=whole_number, default=90, help="how far back (default: 90)")
        parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same replies")

    def handle(self, *_: Any, replies: int, remove: bool, days: int, seed: int, **options: Any) -> None:
        for name, value, most in (("replies", replies, MOST_REPLIES), ("days", days, MOST_DAYS)):
            if not 1 <= value <= most:
                raise CommandError(f"--{name} must be from 1 to {most:,}, not {value:,}.")
        call_command("migrate", verbosity=0)
        is_quiet = not options["verbosity"]
        if remove:
            count = _with_progress(history.remove(), history.seeded_charges().count(), is_quiet)
            self.stdout.write(f"Removed {count:,} seeded replies.")
        else:
            count = _with_progress(history.seed(replies, days, seed), replies, is_quiet)
            self.stdout.write(f"Added {count:,} pretend replies. `seed_demo --remove` takes them out again.")


def _with_progress(batches: Iterable[int], total: int, is_quiet: bool) -> int:
    done = 0
    with tqdm(total=total, unit=" replies", unit_scale=True, mininterval=0.5, disable=is_quiet) as bar:
        for count in batches:
            bar.update(count)
            done += count
    return done
