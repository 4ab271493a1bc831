"""Compares a provider's own list of the account's calls with the ledger."""

from django.db import transaction
from django.utils import timezone

from chatsite import database
from chatsite.catalog.models import Provider
from chatsite.ledger.models import Audit, Charge, Discrepancy, Lookup, Status
from chatsite.ledger.reconciliation import settle
from chatsite.money import to_units
from chatsite.upstream.events import UpstreamError, Usage
from chatsite.upstream.generations import Generation, list_generations

_CALLS_AT_A_TIME = 200


def providers_with_lists() -> list[Provider]:
    enabled = Provider.objects.filter(is_enabled=True).order_by("pk")
    return [provider for provider in enabled if provider.endpoint().profile.lookup == "genmux"]


async def audit(provider: Provider) -> Audit:
    """Settles what the list can settle, and stores what differs in place of the last audit's findings."""
    result, found, batch = Audit(provider=provider), [], []
    try:
        async for generation in list_generations(provider.endpoint()):
            result.calls += 1
            batch.append(generation)
            if len(batch) == _CALLS_AT_A_TIME:
                found += await database.run_aside(_compare, batch)
                batch = []
    except UpstreamError as error:
        result.problem = str(error)
    found += await database.run_aside(_compare, batch)
    return await database.run_aside(_store, result, found)


def _compare(generations: list[Generation]) -> list[Discrepancy]:
    ours = Charge.objects.filter(generation_id__in=[each.id for each in generations])
    charges = {charge.generation_id: charge for charge in ours}
    found = []
    for generation in generations:
        charge, usage = charges.get(generation.id), generation.usage
        if usage is None or (charge and charge.status == Status.STREAMING):
            continue
        if charge and charge.lookup in (Lookup.PENDING, Lookup.GAVE_UP):
            settle(charge.pk, usage)
        elif not (charge and _agrees(charge, usage)):
            found.append(_discrepancy(generation, usage, charge))
    return found


def _figure(usage: Usage) -> int:
    assert usage.cost is not None
    return to_units(usage.cost)


def _agrees(charge: Charge, usage: Usage) -> bool:
    if charge.provider_cost is None:
        return charge.cost == _figure(usage) == 0
    return (charge.provider_cost, charge.provider_unit) == (_figure(usage), usage.unit)


def _discrepancy(generation: Generation, usage: Usage, charge: Charge | None) -> Discrepancy:
    return Discrepancy(
        charge_id=charge.pk if charge else None,
        generation_id=generation.id,
        called_at=generation.created,
        provider_cost=_figure(usage),
        provider_unit=usage.unit,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
    )


def _store(result: Audit, found: list[Discrepancy]) -> Audit:
    summary = {"ran_at": timezone.now(), "calls": result.calls, "problem": result.problem}
    stored, _ = Audit.objects.update_or_create(summary, provider=result.provider)
    # A walk that broke off has not disproved the earlier findings that it did not reach.
    earlier = dict(stored.discrepancies.values_list("generation_id", "pk"))
    replaced = earlier.keys() & {each.generation_id for each in found} if result.problem else earlier
    outdated = [earlier[name] for name in replaced]
    for each in found:
        each.audit = stored
    # Short transactions, because every send waits for the same lock.
    for start in range(0, max(len(found), len(outdated)), _CALLS_AT_A_TIME):
        part = slice(start, start + _CALLS_AT_A_TIME)
        with transaction.atomic():
            Discrepancy.objects.filter(pk__in=outdated[part]).delete()
            Discrepancy.objects.bulk_create(found[part])
    return stored
