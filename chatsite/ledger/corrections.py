"""Mends past charges for an operator: a mistyped price or unit rate, or money that is only reserved."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field

from django.db import transaction
from django.db.models import F, QuerySet

from chatsite.catalog.models import Model, Provider
from chatsite.ledger.alerts import rearm_alerts
from chatsite.ledger.appraisal import in_dollars, price
from chatsite.ledger.budgets import Amounts
from chatsite.ledger.charges import revising
from chatsite.ledger.models import Charge, Correction, Status
from chatsite.ledger.policy import current_policy, note_change
from chatsite.ledger.totals import Total

EXAMPLES = 10
# Short transactions, because every send waits for the same lock.
_CHARGES_AT_A_TIME = 50
_KEPT = ("basis", "cost", "ceiling", "counted", "prices", "unit_rate")

Mend = Callable[[Charge], None]


@dataclass
class Preview:
    changed: int = 0
    before: Total = field(default_factory=Total)
    after: Total = field(default_factory=Total)
    counted_change: int = 0
    examples: list[tuple[Charge, Charge]] = field(default_factory=list)


def preview(action: str, charges: QuerySet[Charge]) -> Preview:
    found, mend = Preview(), _mender(action)
    for batch in _batches(action, charges):
        for charge in batch:
            if mended := _mended(charge, mend):
                found.changed += 1
                found.before.add_charge(charge)
                found.after.add_charge(mended)
                found.counted_change += mended.counted - charge.counted
                found.examples += [(charge, mended)][: EXAMPLES - len(found.examples)]
    return found


def correct(correction: Correction, charges: QuerySet[Charge]) -> None:
    """Saves the correction with each batch, so that one which is interrupted still has its record."""
    mend = _mender(correction.action)
    for batch in _batches(correction.action, charges):
        with transaction.atomic():
            # A second correction, or a guest who signs in, would lock the same rows in another order.
            current_policy(lock=True)
            # Every charge is locked before the first sum is, which is the order that a settlement keeps.
            locked = Charge.objects.filter(pk__in=[each.pk for each in batch]).select_for_update()
            for charge in list(locked.order_by("pk")):
                if mended := _mended(charge, mend):
                    _store(correction, charge, mended, mend)
    rearm_alerts()
    # Open pages show what their budgets have left.
    note_change()


def _store(correction: Correction, charge: Charge, mended: Charge, mend: Mend) -> None:
    correction.changed += 1
    correction.cost_change += (mended.cost or 0) - (charge.cost or 0)
    correction.counted_change += mended.counted - charge.counted
    correction.save()
    correction.earlier.create(charge=charge, **{name: getattr(charge, name) for name in _KEPT})
    with revising(charge.pk) as stored:
        mend(stored)


def _batches(action: str, charges: QuerySet[Charge]) -> Iterator[list[Charge]]:
    ended = charges.exclude(status=Status.STREAMING).order_by("pk")
    if action == Correction.Action.RELEASE:
        ended = ended.exclude(cost__isnull=False, counted=F("cost"))
    last = 0
    while batch := list(ended.filter(pk__gt=last)[:_CHARGES_AT_A_TIME]):
        yield batch
        last = batch[-1].pk


def _mended(charge: Charge, mend: Mend) -> Charge | None:
    """A changed copy, or None if no figure would change."""
    mend(mended := copy(charge))
    before, after = ((each.basis, each.cost, each.ceiling, Amounts.of(each)) for each in (charge, mended))
    return None if before == after else mended


def _mender(action: str) -> Mend:
    if action == Correction.Action.RELEASE:
        return _release
    models = Model.objects.select_related("provider").prefetch_related("prices")
    prices = {model.pk: model.rates() for model in models}
    unit_rates = dict(Provider.objects.values_list("pk", "unit_rate"))

    def reprice(charge: Charge) -> None:
        """What was deleted since has no new price or rate, so the charge keeps its own."""
        if not charge.was_billable:
            return
        if charge.model_id in prices:
            charge.prices = vars(rates) if (rates := prices[charge.model_id]) else None
        if charge.provider_id in unit_rates:
            charge.unit_rate = unit_rates[charge.provider_id]
        if charge.first_provider_cost is not None:
            charge.first_estimate = in_dollars(
                charge.first_provider_cost, charge.provider_unit, charge.unit_rate
            )
        price(charge)

    return reprice


def _release(charge: Charge) -> None:
    charge.is_released, charge.counted = True, Amounts.of(charge).likely
