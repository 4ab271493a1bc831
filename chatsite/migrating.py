"""For migrations of tables that can have millions of rows."""

import sys
from typing import Any

from django.db import migrations
from django.db.models import Max, Min, QuerySet
from tqdm import tqdm

_ROWS_PER_STATEMENT = 10_000


def fill_in(waiting: QuerySet[Any], description: str, **values: Any) -> None:
    """In batches, so that a migration which is not atomic can be killed and go on where it was."""
    span = waiting.aggregate(first=Min("pk"), last=Max("pk"))
    starts = range(span["first"] or 0, (span["last"] or -1) + 1, _ROWS_PER_STATEMENT)
    for start in tqdm(starts, description, unit_scale=_ROWS_PER_STATEMENT, unit="", disable=len(starts) < 2):
        waiting.filter(pk__gte=start, pk__lt=start + _ROWS_PER_STATEMENT).update(**values)


def announce(model: str, step: str) -> migrations.RunPython:
    """Says what the next operation does, if the table is large: SQLite copies it to change a column."""

    def say(apps: Any, _editor: object) -> None:
        if apps.get_model(model).objects.all()[_ROWS_PER_STATEMENT:].exists():
            print(step, file=sys.stderr, flush=True)

    return migrations.RunPython(say, migrations.RunPython.noop)
