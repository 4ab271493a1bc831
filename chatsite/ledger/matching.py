"""Finds the calls on a provider's list that belong to charges which ended before their id arrived."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from datetime import datetime, timedelta

from django.db import transaction

from chatsite.catalog.models import Provider
from chatsite.ledger.charges import revising
from chatsite.ledger.models import Charge, Lookup, Status
from chatsite.ledger.reconciliation import settle
from chatsite.upstream.generations import Generation

# How far the provider's clock may be from ours.
_CLOCK_TOLERANCE = timedelta(seconds=5)
# How long after its charge opened a call may have begun, where nothing says when the reply ended.
_LONGEST_START = timedelta(minutes=5)
_NOTE = "The reply ended before its id arrived. This was the only call on the provider's list that fits it."


def possible_charges(provider: Provider, calls: list[Generation]) -> dict[str, list[int]]:
    """For each call, the charges with no id that agree with it in time, model and size."""
    dated = sorted(((call.created, call) for call in calls if call.created), key=lambda pair: pair[0])
    if not dated:
        return {}
    times = [created for created, _ in dated]
    without_id = Charge.objects.filter(generation_id="", provider=provider)
    # An ended charge with no ceiling was refused, was never sent, or has its final figure.
    unsure = without_id.filter(ceiling__isnull=False) | without_id.filter(status=Status.STREAMING)
    found = defaultdict(list)
    for charge in unsure:
        first, last = _start_window(charge)
        for _, call in dated[bisect_left(times, first) : bisect_right(times, last)]:
            if _could_be(call, charge):
                found[call.id].append(charge.pk)
    return {call: sorted(charges) for call, charges in found.items()}


def settle_certain(calls: list[Generation], possible: dict[str, list[int]]) -> set[str]:
    """Settles where a call fits one charge, and that charge no other call. Returns those calls' ids."""
    claims = Counter(charge for charges in possible.values() for charge in charges)
    settled = set()
    for call in calls:
        charges = possible.get(call.id, [])
        if len(charges) == 1 and claims[charges[0]] == 1 and _settle(charges[0], call):
            settled.add(call.id)
    return settled


def _start_window(charge: Charge) -> tuple[datetime, datetime]:
    ran = _LONGEST_START if charge.duration_ms is None else timedelta(milliseconds=charge.duration_ms)
    return charge.created_at - _CLOCK_TOLERANCE, charge.created_at + ran + _CLOCK_TOLERANCE


def _could_be(call: Generation, charge: Charge) -> bool:
    usage = call.usage
    is_within_bounds = usage is None or (
        (usage.input_tokens or 0) <= charge.input_bound and (usage.output_tokens or 0) <= charge.output_cap
    )
    return is_within_bounds and call.model in ("", charge.model_name)


@transaction.atomic
def _settle(charge_id: int, call: Generation) -> bool:
    # A reply that was running while the list was read may have stored this id since.
    if call.usage is None or Charge.objects.filter(generation_id=call.id).exists():
        return False
    with revising(charge_id) as charge:
        if charge.generation_id or charge.status == Status.STREAMING:
            return False
        charge.generation_id, charge.lookup = call.id, Lookup.PENDING
    settle(charge_id, call.usage)
    Charge.objects.filter(pk=charge_id).update(lookup_note=_NOTE)
    return True
