"""A model's price as a model list or genai-prices gives it."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypedDict

INPUT_AMOUNTS = ("input", "cached_input", "cache_write")
OUTPUT_AMOUNTS = ("output", "reasoning")
FEES = ("request", "search")
AMOUNTS = ("input", "output", "cached_input", "cache_write", "reasoning", *FEES)

Amounts = dict[str, Decimal]
"""By the names in `AMOUNTS`: USD per million tokens, or per request or search for a fee."""


class Conditions(TypedDict, total=False):
    """A tier applies where all of these hold."""

    above: int
    """The prompt has more tokens than this."""
    hours: list[int]
    """The request is made from the first UTC clock time until the second, each as HHMM."""
    days: list[int]
    """UTC weekdays, where Monday is 0."""
    service: str
    """The reply names this service tier."""


UNPREDICTABLE: Conditions = {"service": "(unknown)"}
"""For a price that may apply without our knowing: holds cover it, and no cost uses it."""


@dataclass(frozen=True, slots=True)
class PriceTier:
    when: Conditions
    amounts: Amounts


@dataclass(frozen=True, slots=True)
class QuotedPrice:
    amounts: Amounts
    """Always has `input` and `output`."""
    tiers: list[PriceTier] = field(default_factory=list)
    """Where several apply, the later one wins, amount by amount."""
    is_certain: bool = True
    """False if a reply may be billed at another price without saying so."""


def one_of(prices: list[QuotedPrice], *, are_all_known: bool = True) -> QuotedPrice:
    """For a model that any of several hosts may serve: the first one's price, with holds that cover all."""
    first = prices[0]
    others = [price for price in prices if price != first]
    tiers = [
        PriceTier(tier.when | UNPREDICTABLE, tier.amounts)
        for price in others
        for tier in (PriceTier({}, price.amounts), *price.tiers)
    ]
    return QuotedPrice(first.amounts, first.tiers + tiers, first.is_certain and are_all_known and not others)
