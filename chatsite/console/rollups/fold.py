"""Adds new and changed charges to the reports' totals.

Reading and arithmetic happen outside any transaction, since every send waits for SQLite's one write lock.
The write then goes ahead only if no other fold has committed meanwhile, and marks a charge as rolled up
only if it is still as it was read.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

from django.db import connection, transaction
from django.db.models import Func, QuerySet, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from chatsite.console import sql
from chatsite.console.models import Entry, FoldState
from chatsite.console.rollups import changes
from chatsite.console.rollups.entries import (
    ANNOTATIONS,
    ChargeRow,
    EntryRow,
    charge_rows,
    entry_row,
    kind_key,
)
from chatsite.console.rollups.kinds import load_kinds, load_kinds_including
from chatsite.ledger.models import Charge

BATCH = 100
_CHECKED_AT_ONCE = 250

# Only saves this process's threads from doing the same work twice.
_folding = threading.Lock()


class _ConcurrentFoldError(Exception):
    """Another process changed the totals first."""


def catch_up(seconds: float | None = None, batch: int = BATCH) -> bool:
    """Fold all that was committed before the call. False if that takes longer than `seconds`."""
    started = time.monotonic()
    return all(seconds is None or time.monotonic() - started < seconds for _ in steps(batch))


def steps(batch: int = BATCH) -> Iterator[bool]:
    """One pass over the ledger, yielding between short pieces of work."""
    while _recheck():
        yield True
    after = 0
    while ids := list(waiting().filter(pk__gt=after).order_by("pk").values_list("pk", flat=True)[:batch]):
        with contextlib.suppress(_ConcurrentFoldError), _folding:
            _fold(ids)
            if len(ids) < batch:
                return
            after = ids[-1]
        yield True


def waiting() -> QuerySet[Charge]:
    return Charge.objects.filter(is_rolled_up=False)


def backlog() -> int:
    """How many charges are still to be checked or folded."""
    after = _state().checked_to
    if after is None:
        return waiting().count()
    return waiting().filter(pk__lte=after).count() + Charge.objects.filter(pk__gt=after).count()


def delete_charges(ids: list[int]) -> None:
    """Remove charges from the ledger and the totals together. Budgets must not be counting them."""
    while True:
        with contextlib.suppress(_ConcurrentFoldError), _folding:
            state = _state()
            statements = changes.statements(_entries(ids), [], load_kinds())
            with _writing(state):
                sql.execute(statements)
                Charge.objects.filter(pk__in=ids).only("pk").delete()
            return


def _fold(ids: list[int]) -> None:
    state = _state()
    charges = Charge.objects.filter(pk__in=ids)
    rows = list(charges.annotate(**ANNOTATIONS).values_list(_fingerprint(), *ChargeRow._fields))
    old = _entries(ids)
    keys = {charge: kind_key(charge) for charge in (ChargeRow(*row[1:]) for row in rows)}
    kinds = load_kinds_including(set(keys.values()))
    kind_ids = {kind.key: kind.id for kind in kinds.values()}
    zone = timezone.get_default_timezone()
    new = [entry_row(charge, kind_ids[key], zone) for charge, key in keys.items()]
    statements = changes.statements(old, new, kinds)
    unchanged = charges.alias(fingerprint=_fingerprint()).filter(fingerprint__in=[row[0] for row in rows])
    with _writing(state):
        sql.execute(statements)
        # A locked charge is about to change again. Waiting for it could deadlock.
        free = unchanged.select_for_update(skip_locked=True).values("pk")
        Charge.objects.filter(pk__in=free).update(is_rolled_up=True)


def _fingerprint() -> Func:
    """Every figure of a charge that can change, as one text."""
    names = [*(name for name in ChargeRow._fields if name not in ANNOTATIONS), "prices"]
    function = "json_array" if connection.vendor == "sqlite" else "ROW"
    return Cast(Func(*names, function=function, output_field=TextField()), TextField())


def _entries(ids: list[int]) -> list[EntryRow]:
    return [EntryRow(*row) for row in Entry.objects.filter(pk__in=ids).values_list(*EntryRow._fields)]


def _recheck() -> bool:
    """Send back some of the charges whose entry an upgrade or a new time zone changes. False when done."""
    state, zone = _state(), timezone.get_default_timezone()
    after = state.checked_to if state.zone == str(zone) else 0
    if after is None:
        return False
    charges = charge_rows(Charge.objects.filter(pk__gt=after).order_by("pk")[:_CHECKED_AT_ONCE])
    stored = set(_entries([charge.id for charge in charges]))
    kind_ids = {kind.key: kind.id for kind in load_kinds().values()}
    fresh = (entry_row(charge, kind_ids.get(kind_key(charge), 0), zone) for charge in charges)
    outdated = [entry.id for entry in fresh if entry not in stored]
    is_last = len(charges) < _CHECKED_AT_ONCE
    with contextlib.suppress(_ConcurrentFoldError), _writing(state):
        Charge.objects.filter(pk__in=outdated).update(is_rolled_up=False)
        FoldState.objects.update(zone=str(zone), checked_to=None if is_last else charges[-1].id)
    return True


def _state() -> FoldState:
    return FoldState.objects.get_or_create(pk=1, defaults={"zone": timezone.get_default_timezone_name()})[0]


@contextlib.contextmanager
def _writing(state: FoldState) -> Iterator[None]:
    with transaction.atomic():
        if not FoldState.objects.filter(version=state.version).update(version=state.version + 1):
            raise _ConcurrentFoldError
        yield
