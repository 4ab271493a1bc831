"""Fills the gaps in a model's price from what else is known of it. A cost that uses a guess is not firm."""

import re
from dataclasses import replace
from typing import Any

from chatsite.catalog.rates import PriceSource, Rates, Tier
from chatsite.upstream.prices import FEES, INPUT_AMOUNTS, UNPREDICTABLE
from chatsite.upstream.profiles import Profile

_SEARCHES_UNASKED = re.compile(r"sonar|(?<!re)search|online|deep-research", re.IGNORECASE)
_DEEP_RESEARCH_SEARCHES = 50


def completed(rates: Rates, others: list[Rates], model_name: str, profile: Profile) -> Rates:
    """`others` are the same model's prices from less preferred sources."""
    if rates.source == PriceSource.FITTED:
        return rates
    published = [each for each in others if each.source != PriceSource.FITTED and each.input and each.output]
    rates = _with_cache_prices(rates, published, profile)
    if rates.source == PriceSource.OPERATOR and published:
        rates = replace(rates, tiers=_long_prompt_tiers(rates, published[0]))
        if profile.takes_price_limit:
            # A limit below the published price would leave the request with no host.
            usual: Tier = {"when": UNPREDICTABLE, "amounts": published[0].amounts}
            rates = replace(rates, tiers=[*rates.tiers, usual])
        if _SEARCHES_UNASKED.search(model_name):
            rates = _with_guesses(rates, {name: published[0].amounts.get(name) for name in FEES})
    return _with_searches(rates, model_name) if rates.search else rates


def _with_cache_prices(rates: Rates, published: list[Rates], profile: Profile) -> Rates:
    usual: dict[str, int] = {}
    if profile.cached_input_percent != 100:
        usual["cached_input"] = rates.input * profile.cached_input_percent // 100
    for other in reversed(published):
        usual |= _in_proportion(other.amounts, other, rates)
    return _with_guesses(rates, {name: usual.get(name) for name in INPUT_AMOUNTS})


def _with_guesses(rates: Rates, usual: dict[str, int | None]) -> Rates:
    guesses: dict[str, Any] = {
        name: amount for name, amount in usual.items() if amount is not None and name not in rates.amounts
    }
    return replace(rates, guessed=[*rates.guessed, *guesses], **guesses)


def _long_prompt_tiers(rates: Rates, published: Rates) -> list[Tier]:
    """Only these: the operator's price may already be that of their usual hours and service tier."""
    return [
        {"when": tier["when"], "amounts": _in_proportion(tier["amounts"], published, rates), "is_guess": True}
        for tier in published.tiers
        if tier["when"].keys() == {"above"} and tier["when"]["above"] and (rates.input or rates.output)
    ]


def _in_proportion(amounts: dict[str, int], theirs: Rates, ours: Rates) -> dict[str, int]:
    return {
        name: each * ours.input // theirs.input
        if name in INPUT_AMOUNTS
        else each * ours.output // theirs.output
        for name, each in amounts.items()
        if name not in FEES
    }


def _with_searches(rates: Rates, model_name: str) -> Rates:
    """No request of ours asks for a search, but some models always search, and a router's account can."""
    always = bool(_SEARCHES_UNASKED.search(model_name))
    held = int(always or rates.source != PriceSource.LIBRARY)
    if "deep-research" in model_name:
        held = _DEEP_RESEARCH_SEARCHES
    return replace(rates, always_searches=always, searches_held=held)
