"""Replays the site's own history under a lower output cap, or at another model's prices."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from django.db.models import Count, Q, Sum

from chatsite.catalog.rates import MILLION, PriceSource, Rates
from chatsite.console.models import LengthBand
from chatsite.console.rollups.entries import length_band
from chatsite.console.selection import Selection
from chatsite.console.sql import sums_of
from chatsite.console.stats import ReplyStats, grouped
from chatsite.ledger.models import Status
from chatsite.ledger.policy import current_policy
from chatsite.upstream.events import Usage


@dataclass(frozen=True)
class LowerCap:
    cap: int
    saved: int
    cut: int
    """How many complete replies were longer."""


@dataclass(frozen=True)
class PriceCandidate:
    name: str
    rates: Rates
    origin: str


@dataclass(frozen=True)
class OtherModel:
    candidate: PriceCandidate
    cost: int
    saved: int


def lower_caps(selection: Selection, caps: Iterable[int]) -> list[LowerCap]:
    sums = sums_of("complete", "token_price", "output_amount")
    bands = list(selection.periods(LengthBand).values_list("band").annotate(*sums))
    found = []
    for cap in caps:
        longer = [*(rest for band, *rest in bands if band > length_band(cap)), *_just_over(selection, cap)]
        saved = sum(output_amount - cap * price for _, price, output_amount in longer)
        found.append(LowerCap(cap, saved, sum(complete for complete, _, _ in longer)))
    return found


def other_models(selection: Selection, candidates: Iterable[PriceCandidate]) -> list[OtherModel]:
    """The same tokens at each one's prices, cheapest first, without refused and unpriced replies."""
    priced = [kind.id for kind in selection.kinds.values() if kind.unit]
    totals = selection.day_totals().filter(kind__in=priced).exclude(input_tokens=0, output_tokens=0)
    sums = totals.aggregate(*sums_of("replies", "amount", "input_tokens", "output_tokens", "cached_tokens"))
    replies, paid, prompt, output, cached = (value or 0 for value in sums.values())
    usage = Usage(input_tokens=prompt, output_tokens=output, cached_tokens=cached)
    found = []
    for candidate in candidates:
        fees = (candidate.rates.request or 0) * replies
        # The tokens of many replies must not be taken for one long prompt.
        cost = replace(candidate.rates, request=None, tiers=[]).cost(usage) + fees
        found.append(OtherModel(candidate, cost, paid - cost))
    return sorted(found, key=lambda each: each.cost) if replies else []


def known_models(selection: Selection) -> list[PriceCandidate]:
    """Those on offer at today's prices, and others of the range at the average prices paid."""
    on_offer = [model for model in current_policy().models if model.pretend == selection.currency.pretend]
    offered, names = [], set()
    for model in on_offer:
        if model.rates:
            names.add(str(selection.contents.model_at(model.provider_id, model.provider_name, model.name)))
            offered.append(PriceCandidate(model.label, model.rates, PriceSource(model.rates.source).label))
    paid = _prices_paid(selection.but(model="", provider=""))
    return offered + [candidate for candidate in paid if candidate.name not in names]


def _prices_paid(selection: Selection) -> Iterator[PriceCandidate]:
    on_output: Counter[str] = Counter()
    for source, amount in selection.periods(LengthBand).values_list("source").annotate(Sum("output_amount")):
        on_output[str(selection.sources[source].reported_model)] += amount
    by_model: dict[str, ReplyStats] = grouped(
        (str(kind.reported_model), each) for kind, each in selection.by_kind.items() if kind.unit
    )
    for model, stats in by_model.items():
        if stats.input_tokens and stats.output_tokens:
            input_price = (stats.amount - on_output[model]) * MILLION // stats.input_tokens
            rates = Rates(PriceSource.FITTED, input_price, on_output[model] * MILLION // stats.output_tokens)
            yield PriceCandidate(model, rates, "the average paid in this range")


def _just_over(selection: Selection, cap: int) -> Iterator[tuple[int, int, int]]:
    """Like a band's sums, for the replies that are over the cap yet share its band."""
    if length_band(cap) == cap:
        return
    entries = selection.entries(in_time_order=False).filter(output_tokens__range=(cap + 1, length_band(cap)))
    complete = [kind.id for kind in selection.kinds.values() if kind.status == Status.COMPLETE]
    sums = entries.values_list("output_tokens").annotate(
        count=Count("kind", filter=Q(kind__in=complete)), price=Sum("token_price")
    )
    for tokens, count, price in sums:
        yield count, price, price * tokens
