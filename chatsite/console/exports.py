"""A selection as CSV or JSON Lines, a piece at a time. No cursor stays open between pieces."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson
from django.db.models import Max, QuerySet
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.console.reading import titles_of
from chatsite.console.rollups.kinds import ReplyKind
from chatsite.console.selection import Selection
from chatsite.console.stats import ReplyStats, grouped
from chatsite.ledger.models import Charge
from chatsite.money import exact, exact_or_none
from chatsite.upstream.events import USD

FORMATS = {"csv": "text/csv; charset=utf-8", "jsonl": "application/x-ndjson"}
# A few milliseconds of Python, which is as long as a running stream may have to wait for its turn.
PIECE = 250

Row = list[Any]

_CHARGE_COLUMNS = {
    "id": "id",
    "created_at": "created_at",
    "chat": "session_id",
    "visitor": "visitor_id",
    "provider": "provider_name",
    "model": "model_name",
    "status": "status",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cost_usd": "cost",
    "ceiling_usd": "ceiling",
    "basis": "basis",
    "provider_cost": "provider_cost",
    "provider_unit": "provider_unit",
    "pretend": "pretend",
    "cause": "cause",
    "cached_tokens": "cached_tokens",
    "reasoning_tokens": "reasoning_tokens",
    "delivered_tokens": "delivered_tokens",
    "first_token_ms": "first_token_ms",
    "duration_ms": "duration_ms",
    "generation_id": "generation_id",
}
_SUM_COLUMNS = (
    "replies",
    "stops",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "estimated_usd",
    "unknown_replies",
    "provider_cost",
    "provider_unit",
    "pretend",
)
_FROM_OUTSIDE = {"provider", "model", "provider_unit", "generation_id", "title", "visitor_name"}
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


@dataclass(frozen=True)
class CostExport:
    selection: Selection
    grouping: str
    with_titles: bool = False

    def text(self, file_format: str) -> Iterator[str]:
        columns, read = GROUPINGS[self.grouping]
        return (_csv if file_format == "csv" else _json_lines)(columns, read(self))


def _charges(export: CostExport) -> Iterator[list[Row]]:
    place = {column: number for number, column in enumerate(_CHARGE_COLUMNS)}
    money = [place[column] for column in ("cost_usd", "ceiling_usd", "provider_cost")]
    for piece in _pieces(export.selection.charges(), "created_at", until=_latest_start()):
        values = piece.order_by("created_at", "id").values_list(*_CHARGE_COLUMNS.values())
        rows = [list(row) for row in values]
        for row in rows:
            row[place["created_at"]] = _local(row[place["created_at"]])
            for column in money:
                row[column] = exact_or_none(row[column])
        yield rows


def _sessions(export: CostExport) -> Iterator[list[Row]]:
    selection = export.selection
    for piece in _pieces(selection.parts(), "started_at", until=_latest_start()):
        sums = _sums(selection.stats_by(piece, "started_at", "session", "visitor"))
        titles = titles_of(row[1] for row in sums) if export.with_titles else {}
        yield [
            [chat, _local(start), visitor, titles.get(chat), *rest] for start, chat, visitor, *rest in sums
        ]


def _visitors(export: CostExport) -> Iterator[list[Row]]:
    for piece in _pieces(export.selection.parts(), "visitor"):
        sums = _sums(export.selection.stats_by(piece, "visitor"))
        visitors = Visitor.objects.select_related("user").in_bulk([row[0] for row in sums])
        yield [[number, str(visitors.get(number, "")), *rest] for number, *rest in sums]


def _days(export: CostExport) -> Iterator[list[Row]]:
    selection, zone = export.selection, timezone.get_default_timezone_name()
    pieces = [selection.parts()] if selection.is_of_few_sessions else _pieces(selection.day_totals(), "day")
    for piece in pieces:
        yield [[day, zone, *rest] for day, *rest in _sums(selection.stats_by(piece, "day"))]


def _models(export: CostExport) -> Iterator[list[Row]]:
    yield _sums((kind.provider, kind.model, kind, stats) for kind, stats in export.selection.by_kind.items())


GROUPINGS: dict[str, tuple[tuple[str, ...], Callable[[CostExport], Iterator[list[Row]]]]] = {
    "charge": (tuple(_CHARGE_COLUMNS), _charges),
    "session": (("chat", "started_at", "visitor", "title", *_SUM_COLUMNS), _sessions),
    "visitor": (("visitor", "visitor_name", *_SUM_COLUMNS), _visitors),
    "day": (("day", "time_zone", *_SUM_COLUMNS), _days),
    "model": (("provider", "model", *_SUM_COLUMNS), _models),
}


def _latest_start() -> datetime | None:
    """Where to stop, so that the export of a busy site ends."""
    latest: datetime | None = Charge.objects.aggregate(time=Max("created_at"))["time"]
    return latest


def _pieces(rows: QuerySet[Any], field: str, until: Any = None) -> Iterator[QuerySet[Any]]:
    """About PIECE rows at a time, in rising order of `field`. Rows that tie stay together."""
    # Of two bounds on one column, SQLite seeks by the first: the piece's own must come before the range's.
    rest = everything = rows.model.objects.all()
    while ends := list((rest & rows).order_by(field).values_list(field, flat=True)[PIECE - 1 : PIECE]):
        yield rest.filter(**{f"{field}__lte": ends[0]}) & rows
        if until is not None and ends[0] >= until:
            return
        rest = everything.filter(**{f"{field}__gt": ends[0]})
    yield rest & rows


def _sums(rows: Iterator[tuple[Any, ...]]) -> list[Row]:
    """A sorted row for each group and each kind of money in it."""
    pairs, in_dollars = [], set()
    for *group, kind, stats in rows:
        key = (*group, kind.pretend, _other_unit(kind))
        pairs.append((key, stats))
        if kind.unit == USD:
            in_dollars.add(key)
    sums = sorted(grouped(pairs).items())
    return [[*key[:-2], *_sum_cells(stats, key in in_dollars, key[-1]), key[-2]] for key, stats in sums]


def _other_unit(kind: ReplyKind) -> str:
    return "" if kind.unit == USD else kind.unit


def _sum_cells(stats: ReplyStats, has_dollars: bool, unit: str) -> Row:
    dollars = [exact(amount) if has_dollars else None for amount in (stats.amount, stats.estimated)]
    counts = (stats.replies, stats.stops, stats.input_tokens, stats.output_tokens)
    return [*counts, *dollars, stats.unknown, exact(stats.amount) if unit else None, unit]


def _local(moment: datetime) -> str:
    return moment.astimezone(timezone.get_default_timezone()).isoformat(timespec="microseconds")


def _csv(columns: tuple[str, ...], pieces: Iterator[list[Row]]) -> Iterator[str]:
    yield ",".join(columns) + "\r\n"
    untrusted = [number for number, column in enumerate(columns) if column in _FROM_OUTSIDE]
    pretend = columns.index("pretend")
    for rows in pieces:
        for row in rows:
            row[pretend] = "true" if row[pretend] else "false"
            for column in untrusted:
                if row[column] and _FORMULA.match(row[column]):
                    row[column] = "'" + row[column]
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        yield text.getvalue()


def _json_lines(columns: tuple[str, ...], pieces: Iterator[list[Row]]) -> Iterator[str]:
    for rows in pieces:
        objects = (
            {name: None if cell == "" else cell for name, cell in zip(columns, row, strict=True)}
            for row in rows
        )
        yield b"".join(orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE) for each in objects).decode()
