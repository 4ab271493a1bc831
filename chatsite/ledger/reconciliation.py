"""Asks providers what unsure charges really cost. The queue is the charges whose lookup is pending."""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum, auto

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from chatsite import database
from chatsite.catalog.models import Provider
from chatsite.ledger.appraisal import appraise, usage_of
from chatsite.ledger.charges import revising
from chatsite.ledger.models import Charge, Lookup
from chatsite.upstream.endpoint import Endpoint
from chatsite.upstream.events import UnknownShape, UpstreamError, Usage

logger = logging.getLogger(__name__)

# With waits that double from a second to an hour, these last about a day.
MOST_ATTEMPTS = 36
_LONGEST_WAIT_SECONDS = 3600
_AT_ONCE = 16
# Longer than a lookup can take. If its worker dies, another takes over after this.
_LEASE = timedelta(seconds=25)


class LookupResult(Enum):
    SETTLED = auto()
    NOT_YET = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class _Question:
    charge_id: int
    generation_id: str
    attempts: int
    endpoint: Endpoint | None


async def settle_due() -> None:
    while questions := await database.run_aside(_claim_due):
        answers = await asyncio.gather(*(_ask(each, counts=True) for each in questions))
        # During an outage, a long queue drains a batch at a time instead of all at once.
        if len(questions) < _AT_ONCE or all(result is LookupResult.FAILED for result, _ in answers):
            return


async def settle_all() -> Counter[tuple[LookupResult, str]]:
    """Whatever the backoff, and even where it was given up. Counts the results, each with its reason."""
    results: Counter[tuple[LookupResult, str]] = Counter()
    for state in (Lookup.PENDING, Lookup.GAVE_UP):
        ids = await database.run_aside(list, Charge.objects.filter(lookup=state).values_list("id", flat=True))
        for start in range(0, len(ids), _AT_ONCE):
            batch = Charge.objects.filter(pk__in=ids[start : start + _AT_ONCE]).exclude(lookup=Lookup.DONE)
            questions = await database.run_aside(_questions, batch)
            results.update(await asyncio.gather(*(_ask(each, counts=False) for each in questions)))
    return results


@transaction.atomic
def settle(charge_id: int, usage: Usage) -> None:
    """Replaces an unsure figure with the provider's record. Safe to repeat."""
    with revising(charge_id) as charge:
        if charge.lookup not in (Lookup.PENDING, Lookup.GAVE_UP):
            return
        charge.first_estimate = charge.cost
        charge.first_provider_cost = charge.provider_cost if charge.provider_unit == usage.unit else None
        charge.lookup, charge.lookup_at, charge.lookup_note = Lookup.DONE, None, ""
        raw = usage.raw | ({"streamed": charge.raw_usage} if charge.raw_usage else {})
        if charge.has_final_usage and None in (usage.input_tokens, usage.output_tokens):
            usage = replace(usage_of(charge), cost=usage.cost, unit=usage.unit)
        appraise(charge, replace(usage, raw=raw), is_final=True)


def _claim_due() -> list[_Question]:
    now = timezone.now()
    due = Charge.objects.filter(lookup=Lookup.PENDING, lookup_at__lte=now)
    if not due.exists():
        return []
    with transaction.atomic():
        questions = _questions(due.select_for_update(skip_locked=True).order_by("lookup_at")[:_AT_ONCE])
        Charge.objects.filter(pk__in=[each.charge_id for each in questions]).update(lookup_at=now + _LEASE)
    return questions


def _questions(charges: QuerySet[Charge]) -> list[_Question]:
    found = list(charges.values_list("id", "generation_id", "lookup_attempts", "provider_id"))
    providers = Provider.objects.filter(pk__in={provider_id for *_, provider_id in found})
    endpoints = {provider.pk: provider.endpoint() for provider in providers}
    return [_Question(id, name, attempts, endpoints.get(provider)) for id, name, attempts, provider in found]


async def _ask(question: _Question, *, counts: bool) -> tuple[LookupResult, str]:
    """`counts` is whether a miss uses up one of the charge's attempts."""
    from chatsite.upstream.generations import look_up

    result = LookupResult.FAILED
    try:
        if not (question.endpoint and question.endpoint.profile.lookup):
            note = "Its provider was deleted, or is no longer set up for lookups."
        elif usage := await look_up(question.endpoint, question.generation_id):
            await database.run_aside(settle, question.charge_id, usage)
            return LookupResult.SETTLED, ""
        else:
            result, note = LookupResult.NOT_YET, "The provider has no settled record of it."
    except UnknownShape as error:
        note = f"The provider's answer was not understood, so the estimate stays. {error}"
        if counts and not question.attempts:
            logger.warning("Charge %s: %s", question.charge_id, note)
    except UpstreamError as error:
        note = f"The lookup failed: {error}"
    await database.run_aside(_note_miss, question, note, counts)
    return result, note


def _note_miss(question: _Question, note: str, counts: bool) -> None:
    """No figure changes here, so neither budgets nor pages need to hear of it."""
    unsettled = Charge.objects.filter(pk=question.charge_id, lookup__in=(Lookup.PENDING, Lookup.GAVE_UP))
    attempts = question.attempts + 1
    if not counts:
        unsettled.update(lookup_note=note)
    elif attempts < MOST_ATTEMPTS:
        wait = timedelta(seconds=min(2**question.attempts, _LONGEST_WAIT_SECONDS))
        unsettled.update(lookup_note=note, lookup_attempts=attempts, lookup_at=timezone.now() + wait)
    elif unsettled.update(lookup_note=note, lookup_attempts=attempts, lookup_at=None, lookup=Lookup.GAVE_UP):
        logger.warning("Gave up settling charge %s. %s", question.charge_id, note)
