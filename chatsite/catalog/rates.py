"""What tokens cost at a model's prices."""

from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict

from django.db import models

from chatsite.money import to_decimal
from chatsite.upstream.endpoint import PriceLimit
from chatsite.upstream.events import Usage
from chatsite.upstream.prices import AMOUNTS, INPUT_AMOUNTS, OUTPUT_AMOUNTS, Conditions

MILLION = 1_000_000


class PriceSource(models.TextChoices):
    """In order of preference."""

    OPERATOR = "operator", "set by the operator"
    SELF_HOSTED = "self_hosted", "free on your own server"
    LISTED = "listed", "the provider's model list"
    LIBRARY = "library", "genai-prices"
    FITTED = "fitted", "fitted to reported charges"


_FIRM_SOURCES = (PriceSource.OPERATOR, PriceSource.SELF_HOSTED, PriceSource.LISTED)


class Tier(TypedDict):
    when: Conditions
    amounts: dict[str, int]
    is_guess: NotRequired[bool]


@dataclass(frozen=True)
class Rates:
    """Money per million tokens, per request and per search. A missing special rate means the ordinary one.

    Every field is plain JSON, so `Rates(**vars(rates))` survives a trip through the database.
    """

    source: str
    input: int
    output: int
    cached_input: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    request: int | None = None
    _: KW_ONLY
    search: int | None = None
    tiers: list[Tier] = field(default_factory=list)
    """Where several apply, the later one wins, amount by amount."""
    is_certain: bool = True
    guessed: list[str] = field(default_factory=list)
    """The names of amounts that the source does not give, and that follow a usual ratio."""
    always_searches: bool = False
    searches_held: int = 0

    @property
    def is_firm(self) -> bool:
        """Of the ordinary input and output prices. For a reply's cost, ask `is_firm_for`."""
        return self.is_certain and self.source in _FIRM_SOURCES

    @property
    def amounts(self) -> dict[str, int]:
        return {name: amount for name in AMOUNTS if (amount := getattr(self, name)) is not None}

    def applied_to(self, usage: Usage, at: datetime | None = None) -> "Rates":
        """The flat rates for one reply that was requested at that moment."""
        if not self.tiers:
            return self
        applying = [tier for tier in self.tiers if _holds(tier["when"], usage, at)]
        changes: dict[str, Any] = {name: each for tier in applying for name, each in tier["amounts"].items()}
        is_certain = self.is_certain and not any(tier.get("is_guess") for tier in applying)
        return replace(self, tiers=[], is_certain=is_certain, **changes)

    def cost(self, usage: Usage, at: datetime | None = None) -> int:
        rates = self.applied_to(usage, at)
        prompt, output = usage.input_tokens or 0, usage.output_tokens or 0
        cached = min(usage.cached_tokens or 0, prompt)
        written = min(usage.cache_write_tokens or 0, prompt - cached)
        reasoning = min(usage.reasoning_tokens or 0, output)
        millionths = (
            (prompt - cached - written) * rates.input
            + cached * _either(rates.cached_input, rates.input)
            + written * _either(rates.cache_write, rates.input)
            + (output - reasoning) * rates.output
            + reasoning * _either(rates.reasoning, rates.output)
        )
        fees = (rates.request or 0) + (rates.search * self.searches_in(usage) if rates.search else 0)
        return (millionths + MILLION // 2) // MILLION + fees

    def searches_in(self, usage: Usage) -> int:
        return _either(usage.searches, int(self.always_searches))

    def is_firm_for(self, usage: Usage, at: datetime | None = None) -> bool:
        """Whether there is a firm price for everything in this reply, at the tier that applied."""
        rates = self.applied_to(usage, at)
        if not (self.tiers or any(self.amounts.values())):
            return self.is_firm
        used = {
            "cached_input": usage.cached_tokens,
            "cache_write": usage.cache_write_tokens,
            "request": rates.request,
            "search": usage.searches,
        }
        priced = rates.amounts.keys() - self.guessed
        conditions = [tier["when"] for tier in self.tiers]
        return (
            rates.is_firm
            and all(name in priced for name, count in used.items() if count)
            and not (rates.search and self.always_searches and usage.searches is None)
            and usage.service_tier in ("", *(when.get("service") for when in conditions))
            and not (at is None and any("hours" in when or "days" in when for when in conditions))
        )

    def bound(self, input_tokens: int, output_tokens: int) -> int:
        """The most that this many tokens can cost, whichever kind they are, at any tier or hour."""
        highest = self._highest(input_tokens)
        millionths = input_tokens * max(highest.get(name, 0) for name in INPUT_AMOUNTS)
        millionths += output_tokens * max(highest.get(name, 0) for name in OUTPUT_AMOUNTS)
        fees = highest.get("request", 0) + highest.get("search", 0) * self.searches_held
        return -(-millionths // MILLION) + fees

    def price_limit(self, input_tokens: int) -> PriceLimit:
        """The highest prices that `bound` covers for a prompt of up to this many tokens."""
        highest = self._highest(input_tokens)
        return PriceLimit(*(to_decimal(highest.get(name, 0)) for name in ("input", "output", "request")))

    def times(self, factor: int) -> "Rates":
        """For a margin of safety. Service tiers stay as they are, since holding for them is a margin too."""
        tiers: list[Tier] = [
            tier if "service" in tier["when"] else {**tier, "amounts": _times(tier["amounts"], factor)}
            for tier in self.tiers
        ]
        return replace(self, tiers=tiers, **_times(self.amounts, factor))

    def _highest(self, input_tokens: int) -> dict[str, int]:
        highest = self.amounts
        for tier in self.tiers:
            if input_tokens > tier["when"].get("above", -1):
                for name, amount in tier["amounts"].items():
                    highest[name] = max(amount, highest.get(name, 0))
        return highest


def _holds(when: Conditions, usage: Usage, at: datetime | None) -> bool:
    if (usage.input_tokens or 0) <= when.get("above", -1):
        return False
    if "service" in when and when["service"] != usage.service_tier:
        return False
    if at is None:
        return "hours" not in when and "days" not in when
    at = at.astimezone(UTC)
    clock, (start, end) = at.hour * 100 + at.minute, when.get("hours", (0, 0))
    is_within = start <= clock < end if start < end else clock >= start or clock < end
    return is_within and at.weekday() in when.get("days", range(7))


def _times(amounts: dict[str, int], factor: int) -> dict[str, Any]:
    return {name: amount * factor for name, amount in amounts.items()}


def _either(special: int | None, ordinary: int) -> int:
    return ordinary if special is None else special
