"""Compares a provider's own list of the account's calls with the ledger."""

from typing import Any

from django.db import transaction
from django.utils import timezone

from chatsite import database
from chatsite.catalog.models import Provider
from chatsite.ledger import matching
from chatsite.ledger.models import Audit, Charge, Discrepancy, Lookup, Status
from chatsite.ledger.reconciliation import settle
from chatsite.money import to_units
from chatsite.upstream.events import UpstreamError, Usage
from chatsite.upstream.generations import Generation, list_generations

_CALLS_AT_A_TIME = 200


def has_list(provider: Provider) -> bool:
    return provider.endpoint().profile.lookup == "genmux"


def providers_with_lists() -> list[Provider]:
    return list(filter(has_list, Provider.objects.filter(is_enabled=True).order_by("pk")))


async def audit(provider: Provider) -> Audit:
    """Settles what the list can settle, and stores what differs in place of the last audit's findings."""
    result, batch = Audit(provider=provider), []
    differing: list[Discrepancy] = []
    unrecorded: list[Generation] = []
    try:
        async for generation in list_generations(provider.endpoint()):
            result.calls += 1
            batch.append(generation)
            if len(batch) == _CALLS_AT_A_TIME:
                await database.run_aside(_compare, batch, differing, unrecorded)
                batch = []
    except UpstreamError as error:
        result.problem = str(error)
    await database.run_aside(_compare, batch, differing, unrecorded)
    differing += await database.run_aside(_match, result, unrecorded)
    return await database.run_aside(_store, result, differing)


def _compare(
    generations: list[Generation], differing: list[Discrepancy], unrecorded: list[Generation]
) -> None:
    ours = Charge.objects.filter(generation_id__in=[each.id for each in generations])
    charges = {charge.generation_id: charge for charge in ours}
    for generation in generations:
        charge, usage = charges.get(generation.id), generation.usage
        if charge is None:
            unrecorded.append(generation)
        elif usage is None or charge.status == Status.STREAMING:
            continue
        elif charge.lookup in (Lookup.PENDING, Lookup.GAVE_UP):
            settle(charge.pk, usage)
        elif not _agrees(charge, usage):
            differing.append(_discrepancy(generation, usage, charge_id=charge.pk))


def _match(result: Audit, unrecorded: list[Generation]) -> list[Discrepancy]:
    possible = matching.possible_charges(result.provider, unrecorded)
    # The part of the list that could not be read may hold another call that fits.
    settled = set() if result.problem else matching.settle_certain(unrecorded, possible)
    result.matched = len(settled)
    return [
        _discrepancy(each, each.usage, possible_charges=possible.get(each.id, []))
        for each in unrecorded
        if each.usage and each.id not in settled
    ]


def _figure(usage: Usage) -> int:
    assert usage.cost is not None
    return to_units(usage.cost)


def _agrees(charge: Charge, usage: Usage) -> bool:
    if charge.provider_cost is None:
        return charge.cost == _figure(usage) == 0
    return (charge.provider_cost, charge.provider_unit) == (_figure(usage), usage.unit)


def _discrepancy(generation: Generation, usage: Usage, **in_the_ledger: Any) -> Discrepancy:
    return Discrepancy(
        generation_id=generation.id,
        called_at=generation.created,
        provider_cost=_figure(usage),
        provider_unit=usage.unit,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        **in_the_ledger,
    )


def _is_same(new: Discrepancy, old: Discrepancy | None) -> bool:
    names = ("charge_id", "provider_cost", "provider_unit", "possible_charges")
    return old is not None and all(getattr(new, name) == getattr(old, name) for name in names)


def _store(result: Audit, found: list[Discrepancy]) -> Audit:
    summary = {
        "ran_at": timezone.now(),
        "calls": result.calls,
        "matched": result.matched,
        "problem": result.problem,
    }
    stored, _ = Audit.objects.update_or_create(summary, provider=result.provider)
    earlier = {each.generation_id: each for each in stored.discrepancies.all()}
    # A finding that has not changed keeps its row, and so stays dismissed.
    same = {each.generation_id for each in found if _is_same(each, earlier.get(each.generation_id))}
    found = [each for each in found if each.generation_id not in same]
    # A walk that broke off has not disproved the earlier findings that it did not reach.
    replaced = {each.generation_id for each in found} if result.problem else earlier.keys() - same
    outdated = [earlier[name].pk for name in earlier.keys() & replaced]
    for each in found:
        each.audit = stored
    # Short transactions, because every send waits for the same lock.
    for start in range(0, max(len(found), len(outdated)), _CALLS_AT_A_TIME):
        part = slice(start, start + _CALLS_AT_A_TIME)
        with transaction.atomic():
            Discrepancy.objects.filter(pk__in=outdated[part]).delete()
            Discrepancy.objects.bulk_create(found[part])
    return stored
