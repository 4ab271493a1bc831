"""Single-table queries on the money rows, whose SQL is composed once because every reply runs them.

The ORM spends about 0.4 ms composing each query, ten times what SQLite takes to answer it, and
here it would do so under the site-wide lock. These functions convert values with the model's own
fields, but call no `pre_save`, send no signals and know no relations: use the ORM for other rows.
Conditions are spelt `column=`, `column__gte=` and `column__in=`, and none takes None.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Field, Model

Row = TypeVar("Row", bound=Model)

_COMPARISONS = {"": "=", "gte": ">="}


def values(model: type[Model], names: tuple[str, ...], *, lock: bool = False, **where: Any) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    columns, converters = _reader(model, names)
    condition, parameters = _condition(model, where, connection)
    locking = " FOR UPDATE" if lock and connection.features.has_select_for_update else ""
    with connection.cursor() as cursor:
        cursor.execute(
            f'SELECT {columns} FROM "{model._meta.db_table}" WHERE {condition}{locking}', parameters
        )
        found = cursor.fetchall()
    if converters:
        found = [list(row) for row in found]
        for position, convert, column in converters:
            for row in found:
                row[position] = convert(row[position], column, connection)
    return list(found)


def first(model: type[Row], *, lock: bool = False, **where: Any) -> Row | None:
    names = _names(model)
    found = values(model, names, lock=lock, **where)
    return model.from_db(DEFAULT_DB_ALIAS, names, found[0]) if found else None


def insert(row: Row) -> Row:
    connection, meta = connections[DEFAULT_DB_ALIAS], row._meta
    fields, statement = _inserter(type(row))
    given = [field.get_db_prep_save(getattr(row, field.attname), connection) for field in fields]
    with connection.cursor() as cursor:
        cursor.execute(statement, given)
        if meta.auto_field:
            (row.pk,) = cursor.fetchone()
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
    return row


def update(row: Model, names: Sequence[str]) -> None:
    """Store these attributes of the row, if it still exists."""
    connection, model = connections[DEFAULT_DB_ALIAS], type(row)
    fields = [_field(model, name) for name in names]
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields)
    given = [field.get_db_prep_save(getattr(row, field.attname), connection) for field in fields]
    condition, key = _condition(model, {model._meta.pk.attname: row.pk}, connection)
    with connection.cursor() as cursor:
        cursor.execute(f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE {condition}', given + key)


def _condition(model: type[Model], where: dict[str, Any], connection: Any) -> tuple[str, list[Any]]:
    clauses, parameters = [], []
    for key, value in where.items():
        name, _, lookup = key.partition("__")
        field = _field(model, name)
        given = list(value) if lookup == "in" else [value]
        if None in given:
            raise ValueError(f"{key}=None would match nothing")
        comparison = (
            f"IN ({_marks(len(given)) or 'NULL'})" if lookup == "in" else f"{_COMPARISONS[lookup]} %s"
        )
        clauses.append(f'"{field.column}" {comparison}')
        parameters += [field.get_db_prep_value(each, connection) for each in given]
    return " AND ".join(clauses), parameters


def _marks(count: int) -> str:
    return ", ".join(["%s"] * count)


@cache
def _field(model: type[Model], name: str) -> "Field[Any, Any]":
    return next(field for field in model._meta.concrete_fields if name in (field.name, field.attname))


@cache
def _names(model: type[Model]) -> tuple[str, ...]:
    return tuple(field.attname for field in model._meta.concrete_fields)


@cache
def _reader(model: type[Model], names: tuple[str, ...]) -> tuple[str, list[tuple[int, Any, Any]]]:
    connection: Any = connections[DEFAULT_DB_ALIAS]
    columns = [_field(model, name).get_col(model._meta.db_table) for name in names]
    converters = [
        (position, convert, column)
        for position, column in enumerate(columns)
        for convert in connection.ops.get_db_converters(column) + column.get_db_converters(connection)
    ]
    return ", ".join(f'"{column.target.column}"' for column in columns), converters


@cache
def _inserter(model: type[Model]) -> tuple[list["Field[Any, Any]"], str]:
    meta = model._meta
    fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    returning = f' RETURNING "{meta.pk.column}"' if meta.auto_field else ""
    return fields, f'INSERT INTO "{meta.db_table}" ({columns}) VALUES ({_marks(len(fields))}){returning}'
