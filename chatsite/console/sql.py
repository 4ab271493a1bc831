"""Writes many rows in one statement. The ORM's bulk_create is ten times slower, and cannot add to a row."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import orjson
from django.db import DEFAULT_DB_ALIAS, connections, models

Statement = tuple[str, list[Any]]

# SQLite takes 32,766.
_MOST_PARAMETERS = 20_000


def inserts(
    model: type[models.Model], columns: Sequence[str], rows: Sequence[Sequence[Any]], on_conflict: str = ""
) -> Iterator[Statement]:
    width = len(columns)
    names = ", ".join(f'"{column}"' for column in columns)
    marks = f"({', '.join(['%s'] * width)})"
    for start in range(0, len(rows), _MOST_PARAMETERS // width):
        batch = rows[start : start + _MOST_PARAMETERS // width]
        values = [value for row in batch for value in row]
        for place, column in enumerate(columns):
            values[place::width] = stored(model, column, values[place::width])
        every_row = ", ".join([marks] * len(batch))
        yield f"INSERT INTO {model._meta.db_table} ({names}) VALUES {every_row} {on_conflict}", values


def stored(model: type[models.Model], column: str, values: list[Any]) -> list[Any]:
    """The values as the database takes them."""
    field = next(field for field in model._meta.concrete_fields if field.column == column)
    field = getattr(field, "target_field", field)
    connection = connections[DEFAULT_DB_ALIAS]
    if isinstance(field, models.JSONField):
        return [value and orjson.dumps(value).decode() for value in values]
    if isinstance(field, models.DateField | models.UUIDField):
        return list(map(cache(partial(field.get_db_prep_value, connection=connection, prepared=True)), values))
    return values


def execute(statements: Iterable[Statement]) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        for sql, values in statements:
            cursor.execute(sql, values)
