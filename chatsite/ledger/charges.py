"""The one way to change a charge. Callers supply the transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from django.db import transaction
from django.utils import timezone

from chatsite.ledger import pending, rows
from chatsite.ledger.budgets import NOTHING, Amounts, Spender, add_spend
from chatsite.ledger.models import Charge, Status


@contextmanager
def revising(charge_id: int) -> Iterator[Charge]:
    """Lock a charge, let the caller change it, then save what changed and move the budgets with it."""
    charge = rows.first(Charge, lock=True, id=charge_id)
    if charge is None:
        raise Charge.DoesNotExist(charge_id)
    before, counted = dict(vars(charge)), Amounts.of(charge)
    yield charge
    changed = {name for name, value in before.items() if value != vars(charge)[name]}
    if changed:
        if before["status"] != Status.STREAMING:
            charge.revised_at = timezone.now()
        charge.is_rolled_up = False
        rows.update(charge, sorted({*changed, "revised_at", "is_rolled_up"}))
        has_ended = before["status"] == Status.STREAMING != charge.status
        released = NOTHING - counted if has_ended else NOTHING
        add_spend(Spender.of(charge), charge.day, Amounts.of(charge) - counted, released)
        transaction.on_commit(partial(pending.note, charge))
