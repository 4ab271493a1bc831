"""SQL over many rows at once. The ORM's bulk_create is far slower, and cannot add to a row."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import orjson
from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models import Aggregate, Sum

Statement = tuple[str, list[Any]]
Rows = Sequence[Sequence[Any]]

# SQLite takes 32,766.
_MOST_PARAMETERS = 20_000


def sums_of(*columns: str) -> list[Aggregate]:
    return [Sum(column) for column in columns]


def inserts(
    model: type[models.Model], columns: Sequence[str], rows: Rows, on_conflict: str = ""
) -> Iterator[Statement]:
    names = ", ".join(f'"{column}"' for column in columns)
    sources = _as_values if connection.vendor == "sqlite" else _as_json
    for source, values in sources([_field(model, column) for column in columns], rows):
        yield f"INSERT INTO {model._meta.db_table} ({names}) {source} {on_conflict}", values


def stored(model: type[models.Model], column: str, values: list[Any]) -> list[Any]:
    """The values as the database takes them."""
    return _stored(_field(model, column), values)


def execute(statements: Iterable[Statement]) -> None:
    with connection.cursor() as cursor:
        for sql, values in statements:
            cursor.execute(sql, values)


def _as_values(fields: list["models.Field[Any, Any]"], rows: Rows) -> Iterator[Statement]:
    width = len(fields)
    marks = f"({', '.join(['%s'] * width)})"
    for start in range(0, len(rows), _MOST_PARAMETERS // width):
        batch = rows[start : start + _MOST_PARAMETERS // width]
        values = [value for row in batch for value in row]
        for place, field in enumerate(fields):
            values[place::width] = _stored(field, values[place::width])
        yield f"VALUES {', '.join([marks] * len(batch))}", values


def _as_json(fields: list["models.Field[Any, Any]"], rows: Rows) -> Iterator[Statement]:
    """One parameter for all the rows, since psycopg spends microseconds of Python on each."""
    if rows:
        cells = (
            f"(value ->> {place})::{field.cast_db_type(connection)}" for place, field in enumerate(fields)
        )
        yield f"SELECT {', '.join(cells)} FROM jsonb_array_elements(%s)", [orjson.dumps(rows, list).decode()]


def _field(model: type[models.Model], column: str) -> "models.Field[Any, Any]":
    field = next(field for field in model._meta.concrete_fields if field.column == column)
    return getattr(field, "target_field", field)


def _stored(field: "models.Field[Any, Any]", values: list[Any]) -> list[Any]:
    if isinstance(field, models.JSONField):
        return [None if value is None else orjson.dumps(value).decode() for value in values]
    if isinstance(field, models.DateField | models.UUIDField):
        convert = partial(field.get_db_prep_value, connection=connections[DEFAULT_DB_ALIAS], prepared=True)
        return list(map(cache(convert), values))
    return values
