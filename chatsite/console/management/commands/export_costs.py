import io
import os
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from chatsite.console.dates import PRESETS
from chatsite.console.exports import FORMATS, GROUPINGS, CostExport
from chatsite.console.filters import QueryParams, read_selection
from chatsite.console.models import Reading
from chatsite.console.rollups import fold
from chatsite.console.selection import BASES, ENDINGS

OPTIONS = {
    "by": f"a row per {', '.join(GROUPINGS)} (default: charge)",
    "format": f"{' or '.join(FORMATS)} (default: csv)",
    "from": "the first day, in the site's time zone",
    "to": "the last day, included",
    "range": f"in place of dates: {', '.join(PRESETS)}",
    "money": "usd, pretend, or a provider's unit (default: all, on separate rows)",
    "provider": "a provider's name",
    "model": "a model's id",
    "ending": ", ".join(ENDINGS),
    "basis": ", ".join(BASES),
    "visitor": "a user's name, or a visitor's number",
}


class Command(BaseCommand):
    help = "Write the ledger to standard output, oldest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        for name, explanation in OPTIONS.items():
            parser.add_argument(f"--{name}", help=explanation)
        parser.add_argument("--titles", action="store_true", help="with --by session; this is logged")

    def handle(self, *_: Any, titles: bool, **options: Any) -> None:
        query = QueryParams({name: options[name] for name in OPTIONS if options[name] is not None})
        # The plain export needs no totals, so it works on a database that is busy or read-only.
        if query.typed.keys() - {"format", "from", "to", "range"}:
            fold.catch_up()
        grouping, file_format = query.choice("by", GROUPINGS) or "charge", query.choice("format", FORMATS)
        selection = read_selection(query, default_range="all", in_titles=False, allow_every_currency=True)
        if titles and grouping != "session":
            query.problems.append("--titles needs --by session.")
        if query.problems:
            raise CommandError(" ".join(query.problems))
        if titles:
            Reading.objects.create(reader="the command line", part=Reading.Part.EXPORT, place="export_costs")
        self._write(CostExport(selection, grouping, titles), file_format or "csv")

    def _write(self, export: CostExport, file_format: str) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        try:
            for piece in export.text(file_format):
                self.stdout.write(piece, ending="")
            self.stdout.flush()
        except BrokenPipeError:
            # As with `| head`. Python would complain again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
