"""Shares a reply's cost among its input, its output and the fee for the request."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import orjson

from chatsite.catalog.rates import Rates
from chatsite.ledger.models import Charge
from chatsite.upstream.events import Usage


class CostSplit(NamedTuple):
    input: int = 0
    output: int = 0
    fee: int = 0


def split_cost(amount: int, usage: Usage, rates: Rates | None) -> CostSplit | None:
    """In the ratio of the priced parts, since the bill can differ from the prices, or be in another unit.

    None if there is something to share and no price to share it by.
    """
    if not amount:
        return CostSplit()
    if rates is None or not (listed := rates.cost(usage)):
        return None
    # The prompt stays in, because its length can decide what the output costs.
    on_output = listed - rates.cost(replace(usage, output_tokens=0))
    output, fee = amount * on_output // listed, amount * rates.cost(Usage()) // listed
    return CostSplit(amount - output - fee, output, fee)


@lru_cache(maxsize=256)
def stored_rates(prices: str | None) -> Rates | None:
    """From `Charge.prices` read as text, which spares parsing the same few prices for every charge."""
    return Charge(prices=prices and orjson.loads(prices)).rates
