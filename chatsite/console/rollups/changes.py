"""Turns entries that come and go into the statements that move the totals with them."""

from collections import defaultdict
from collections.abc import Iterator
from operator import add, sub
from typing import Any

from chatsite.console import sql
from chatsite.console.models import (
    INTERRUPTED,
    CostBand,
    DayTotal,
    Entry,
    LengthBand,
    Rollup,
    SessionPart,
    StopBand,
    VisitorTotal,
)
from chatsite.console.rollups.entries import EntryRow, cost_band, length_band, stop_band
from chatsite.console.rollups.kinds import ReplyKind
from chatsite.ledger.models import Status

Key = tuple[Any, ...]
Sums = tuple[int, ...]

_PERIOD = "is_month day source"
# Each table's columns, in the order in which `_shares` gives them: those that name a row, then the sums.
_COLUMNS: dict[type[Rollup], tuple[str, str]] = {
    DayTotal: ("day kind", "replies amount input_tokens output_tokens cached_tokens"),
    SessionPart: ("session day kind visitor started_at", "replies amount input_tokens output_tokens"),
    VisitorTotal: (f"{_PERIOD} visitor", "replies amount input_tokens output_tokens stops unknown estimated"),
    CostBand: (f"{_PERIOD} band", "replies"),
    LengthBand: (f"{_PERIOD} band", "replies complete token_price output_amount"),
    StopBand: (
        f"{_PERIOD} band open_cap",
        "replies abandoned delivered_tokens token_price unread_tokens unread_amount",
    ),
}


def _shares(entry: EntryRow, kind: ReplyKind) -> Iterator[tuple[type[Rollup], Key, Sums]]:
    sums = (1, entry.amount, entry.input_tokens, entry.output_tokens)
    yield DayTotal, (entry.day, kind.id), (*sums, entry.cached_tokens)
    yield SessionPart, (entry.session, entry.day, kind.id, entry.visitor, entry.started_at), sums
    period = (False, entry.day, kind.source)
    yield VisitorTotal, (*period, entry.visitor), kind.stats(*sums)
    if entry.amount:
        yield CostBand, (*period, cost_band(entry.amount)), (1,)
    if tokens := entry.output_tokens:
        is_complete, price = int(kind.status == Status.COMPLETE), entry.token_price
        yield LengthBand, (*period, length_band(tokens)), (1, is_complete, price, price * tokens)
    if kind.status in INTERRUPTED:
        delivered, is_abandoned = entry.delivered_tokens, int(kind.status == Status.ABANDONED)
        stop = (1, is_abandoned, delivered, entry.token_price, entry.unread_tokens, entry.unread_amount)
        yield StopBand, (*period, stop_band(delivered), entry.open_cap), stop


def statements(old: list[EntryRow], new: list[EntryRow], kinds: dict[int, ReplyKind]) -> list[sql.Statement]:
    """All that it takes to replace the old entries by the new, ready to run in one short transaction."""
    changes: defaultdict[type[Rollup], dict[Key, Sums]] = defaultdict(dict)
    for entries, operation in ((old, sub), (new, add)):
        for entry in entries:
            for table, key, sums in _shares(entry, kinds[entry.kind]):
                rows = changes[table]
                rows[key] = tuple(map(operation, rows.get(key) or (0,) * len(sums), sums))
    found = [*_deletion(old), *sql.inserts(Entry, EntryRow._fields, new)]
    for table, rows in changes.items():
        found += _additions(table, rows)
    return [*found, *_new_reaches({key[0] for key in changes[SessionPart]})]


def _deletion(entries: list[EntryRow]) -> Iterator[sql.Statement]:
    if entries:
        marks = ", ".join(["%s"] * len(entries))
        yield f"DELETE FROM {Entry._meta.db_table} WHERE id IN ({marks})", [entry.id for entry in entries]


def _additions(table: type[Rollup], changes: dict[Key, Sums]) -> Iterator[sql.Statement]:
    names, sums = (columns.split() for columns in _COLUMNS[table])
    if "is_month" in names:
        changes = changes | _by_month(changes)
    rows = [key + change for key, change in changes.items() if any(change)]
    name, unique = table._meta.db_table, ", ".join(table._meta.unique_together[0])
    additions = ", ".join(f"{column} = {name}.{column} + excluded.{column}" for column in sums)
    yield from sql.inserts(table, names + sums, rows, f"ON CONFLICT ({unique}) DO UPDATE SET {additions}")
    if any(change[0] < 0 for change in changes.values()):
        yield f"DELETE FROM {name} WHERE replies = 0", []


def _by_month(days: dict[Key, Sums]) -> dict[Key, Sums]:
    months: dict[Key, Sums] = {}
    for (_, day, *rest), change in days.items():
        key = (True, day.replace(day=1), *rest)
        months[key] = tuple(map(add, months[key], change)) if key in months else change
    return months


def _new_reaches(sessions: set[Any]) -> Iterator[sql.Statement]:
    if sessions:
        parts, marks = SessionPart._meta.db_table, ", ".join(["%s"] * len(sessions))
        ids = sql.stored(SessionPart, "session", list(sessions))
        counts = f"SELECT session, COUNT(*) AS parts FROM {parts} WHERE session IN ({marks}) GROUP BY session"
        yield (
            f"UPDATE {parts} SET reach = amount * counted.parts FROM ({counts}) AS counted "
            f"WHERE {parts}.session = counted.session AND reach <> amount * counted.parts",
            ids,
        )
