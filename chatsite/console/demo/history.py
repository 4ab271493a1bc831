"""Stores invented history, and removes it. It counts against no budget."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any
from uuid import uuid4

from django.db import connection, models, transaction
from django.db.models import QuerySet
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat
from chatsite.console import sql
from chatsite.console.demo.generator import OUTPUT_CAP, DemoSession, HistoryGenerator
from chatsite.console.models import Entry, SessionPart
from chatsite.console.rollups import fold
from chatsite.ledger.models import Charge, ChatSession

# No cookie hashes to a key like this, so no browser can become one of these visitors.
_KEY_PREFIX = "seed_demo:"
_REPLIES_PER_VISITOR = 100
_BATCH = 1000
_EVERY_CHARGE = {
    "provider_name": "Seeded history",
    "pretend": True,
    "output_cap": OUTPUT_CAP,
    "worker": "seed_demo",
}


def seed(replies: int, days: int, random_seed: int = 0) -> Iterator[int]:
    """Yields the number of replies in each batch, once it is stored."""
    _tune_for_bulk()
    now = timezone.localtime()
    count = max(replies // _REPLIES_PER_VISITOR, min(replies, 24))
    visitors = Visitor.objects.bulk_create(
        (Visitor(key=_KEY_PREFIX + uuid4().hex, created_at=now - timedelta(days)) for _ in range(count)),
        batch_size=_BATCH,
    )
    for number, sessions in enumerate(
        _batches(HistoryGenerator(now, days, random_seed).sessions(replies)), 1
    ):
        _store(sessions, visitors)
        fold.catch_up(batch=2 * _BATCH)
        if number.bit_count() == 1:
            _refresh_statistics()
        yield sum(len(session.replies) for session in sessions)
    _refresh_statistics()


def seeded_charges() -> QuerySet[Charge]:
    return Charge.objects.filter(visitor__in=_seeded_visitors(), pretend=True)


def remove() -> Iterator[int]:
    """Yields the number of replies in each batch, once it is gone."""
    _tune_for_bulk()
    for visitor in list(_seeded_visitors()):
        while ids := list(visitor.charges.filter(pretend=True).values_list("pk", flat=True)[:_BATCH]):
            fold.delete_charges(ids)
            yield len(ids)
        while sessions := list(visitor.sessions.values_list("pk", flat=True)[:_BATCH]):
            ChatSession.objects.filter(pk__in=sessions).delete()
        visitor.delete()


def _seeded_visitors() -> QuerySet[Visitor]:
    return Visitor.objects.filter(key__startswith=_KEY_PREFIX)


def _batches(sessions: Iterable[DemoSession]) -> Iterator[list[DemoSession]]:
    batch, size = [], 0
    for session in sessions:
        batch.append(session)
        size += len(session.replies)
        if size >= _BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _store(sessions: list[DemoSession], visitors: list[Visitor]) -> None:
    rows: dict[type[models.Model], list[dict[str, Any]]] = {ChatSession: [], Chat: [], Charge: []}
    for session in sessions:
        owner = {"visitor_id": visitors[int(session.visitor_rank * len(visitors))].pk}
        links = owner | {"session_id": session.id}
        first, last = session.replies[0]["created_at"], session.replies[-1]["created_at"]
        rows[ChatSession].append(owner | {"id": session.id, "created_at": first})
        # As local chats, they are safe from retention.
        rows[Chat].append(links | {"title": session.title, "updated_at": last, "is_local": True})
        common = _EVERY_CHARGE | links
        rows[Charge] += (reply | common | {"day": reply["created_at"].date()} for reply in session.replies)
    statements = [statement for model, values in rows.items() for statement in _inserts(model, values)]
    with transaction.atomic():
        sql.execute(statements)


def _inserts(model: type[models.Model], rows: list[dict[str, Any]]) -> Iterator[sql.Statement]:
    given = set().union(*rows)
    fields = (field for field in model._meta.concrete_fields if field is not model._meta.auto_field)
    defaults = {each.attname: each.get_default() for each in fields if each.attname in given or not each.null}
    return sql.inserts(model, list(defaults), [tuple((defaults | row).values()) for row in rows])


def _tune_for_bulk() -> None:
    """Random ids touch index pages all over the file, so keep 200 MB of them and write back less often."""
    if connection.vendor == "sqlite":
        sql.execute([("PRAGMA cache_size = -200000", []), ("PRAGMA wal_autocheckpoint = 50000", [])])


def _refresh_statistics() -> None:
    """The tables grow faster than PostgreSQL notices, and it would plan for empty ones."""
    if connection.vendor == "postgresql":
        tables = ", ".join(model._meta.db_table for model in (ChatSession, Chat, Charge, Entry, SessionPart))
        sql.execute([(f"ANALYZE {tables}", [])])
