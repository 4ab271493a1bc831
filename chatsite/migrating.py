"""For migrations of tables that can have millions of rows."""

from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from django.db.models import Max, Min, QuerySet

_ROWS_PER_STATEMENT = 10_000


progress = SimpleNamespace(text="")
"""What the running migration says of itself, for `migrate` to show."""


def batches(rows: QuerySet[Any], description: str) -> Iterator[tuple[int, int]]:
    """The first and last id of each batch, of the rows that there are at the call."""
    span = rows.aggregate(first=Min("pk"), last=Max("pk"))
    return _counting(range(span["first"] or 0, (span["last"] or -1) + 1, _ROWS_PER_STATEMENT), description)


def _counting(starts: range, description: str) -> Iterator[tuple[int, int]]:
    for done, start in enumerate(starts):
        progress.text = f"{description}, {done / len(starts):.0%}"
        yield start, start + _ROWS_PER_STATEMENT - 1
    progress.text = ""


def fill_in(waiting: QuerySet[Any], description: str, **values: Any) -> None:
    """In batches, so that a migration which is not atomic can be killed and go on where it was."""
    for ids in batches(waiting, description):
        waiting.filter(pk__range=ids).update(**values)
