"""What the reports need to know of one charge."""

from dataclasses import replace
from datetime import date, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

import orjson
from django.db.models import F, Func, QuerySet, TextField
from django.db.models.functions import Cast

from chatsite.catalog.rates import MILLION, Rates
from chatsite.console.models import INTERRUPTED
from chatsite.ledger.models import Charge, Status
from chatsite.upstream.events import USD, Usage

# The fields of `ChargeRow` that are not columns of a charge.
ANNOTATIONS: dict[str, F | Func] = {
    "started_at": F("session__created_at"),
    "prices_text": Cast("prices", TextField()),
}


class CostSplit(NamedTuple):
    """A reply's cost, shared among its input, its output and the fee for the request."""

    input: int = 0
    output: int = 0
    fee: int = 0


class ChargeRow(NamedTuple):
    """The columns that are read from a charge."""

    id: int
    created_at: datetime
    session_id: UUID
    started_at: datetime
    visitor_id: int
    provider_id: int | None
    provider_name: str
    model_name: str
    pretend: bool
    status: str
    cause: str
    basis: str
    cost: int | None
    ceiling: int | None
    first_estimate: int | None
    provider_cost: int | None
    provider_unit: str
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    has_final_usage: bool
    output_cap: int
    delivered_tokens: int
    bills_only_delivered: bool
    prices_text: str | None

    @property
    def amount(self) -> int:
        """In dollars if that is known, or else in the provider's unit."""
        return (self.provider_cost if self.cost is None else self.cost) or 0

    @property
    def usage(self) -> Usage:
        return Usage(
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=self.cached_tokens,
            cache_write_tokens=self.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens,
        )

    def split(self) -> CostSplit | None:
        """In the ratio of the priced parts, since the bill can differ from the prices, or be in another unit.

        None if there is something to share and no price to share it by.
        """
        amount, usage, rates = self.amount, self.usage, _stored_rates(self.prices_text)
        if not amount:
            return CostSplit()
        if rates is None or not (listed := rates.cost(usage)):
            return None
        # The prompt stays in, because its length can decide what the output costs.
        on_output = listed - rates.cost(replace(usage, output_tokens=0))
        output, fee = amount * on_output // listed, amount * rates.cost(Usage()) // listed
        return CostSplit(amount - output - fee, output, fee)


class KindKey(NamedTuple):
    """What makes a `Kind`."""

    provider_id: int
    provider: str
    model: str
    pretend: bool
    unit: str
    status: str
    cause: str
    basis: str


class EntryRow(NamedTuple):
    """The columns of an `Entry`."""

    id: int
    created_at: datetime
    day: date
    kind: int
    session: UUID
    started_at: datetime
    visitor: int
    amount: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    delivered_tokens: int = 0
    token_price: int = 0
    open_cap: int = 0
    unread_tokens: int = 0
    unread_amount: int = 0


def charge_rows(charges: QuerySet[Charge]) -> list[ChargeRow]:
    return [ChargeRow(*row) for row in charges.annotate(**ANNOTATIONS).values_list(*ChargeRow._fields)]


def kind_key(charge: ChargeRow) -> KindKey:
    model = (charge.provider_id or 0, charge.provider_name, charge.model_name, charge.pretend)
    if charge.status == Status.STREAMING:
        return KindKey(*model, "", charge.status, "", "")
    return KindKey(*model, _unit(charge), charge.status, charge.cause, charge.basis)


def entry_row(charge: ChargeRow, kind: int, zone: tzinfo) -> EntryRow:
    day = charge.created_at.astimezone(zone).date()
    place = (charge.id, charge.created_at, day, kind, charge.session_id, charge.started_at, charge.visitor_id)
    if charge.status == Status.STREAMING:
        return EntryRow(*place)
    tokens = (charge.input_tokens or 0, charge.output_tokens or 0, charge.cached_tokens or 0)
    price = _token_price(charge)
    unread = _unread(charge, price) if charge.status in INTERRUPTED else (0, 0, 0)
    return EntryRow(*place, charge.amount, *tokens, charge.delivered_tokens, price, *unread)


def cost_band(amount: int) -> int:
    """Rounded half up to two significant digits."""
    step: int = 10 ** max(0, len(str(amount)) - 2)
    return (amount + step // 2) // step * step


def length_band(tokens: int) -> int:
    """Rounded up to three binary digits: ... 512, 640, 768, 896, 1024, 1280 ..."""
    step = 1 << max(0, (tokens - 1).bit_length() - 3)
    return -(-tokens // step) * step


def stop_band(tokens: int) -> int:
    """0 for none, then 16, 32, 64 and so on for up to that many."""
    return tokens and max(16, 1 << (tokens - 1).bit_length())


@lru_cache(maxsize=256)
def _stored_rates(prices: str | None) -> Rates | None:
    """From `Charge.prices` read as text, which spares parsing the same few prices for every charge."""
    return Charge(prices=prices and orjson.loads(prices)).rates


def _unit(charge: ChargeRow) -> str:
    if charge.cost is not None:
        return USD
    return "" if charge.provider_cost is None else charge.provider_unit


def _token_price(charge: ChargeRow) -> int:
    """The output's share of the cost, per token; with no price, the reply's average token."""
    output, split = charge.output_tokens or 0, charge.split()
    if split is None:
        return charge.amount // max(1, (charge.input_tokens or 0) + output)
    paid = (split.output + output // 2) // output if output else 0
    rates = _stored_rates(charge.prices_text)
    if rates is None or charge.cost is None or (output and charge.has_final_usage):
        return min(paid, charge.amount // max(1, output))
    # The bill may cover tokens that were never counted, which must not make the counted ones look dearer.
    prompt = replace(charge.usage, output_tokens=0, reasoning_tokens=0)
    per_million = rates.cost(replace(prompt, output_tokens=MILLION)) - rates.cost(prompt)
    listed = (per_million + MILLION // 2) // MILLION
    return min(listed, paid, charge.amount // output) if output else listed


def _unread(charge: ChargeRow, price: int) -> tuple[int, int, int]:
    """The open cap, then the tokens that nobody received and their cost: measured, or else at worst."""
    delivered = charge.delivered_tokens
    if charge.ceiling is not None and not charge.bills_only_delivered:
        tokens = max(0, charge.output_cap - delivered)
        return charge.output_cap, tokens, tokens * price
    if not charge.has_final_usage and charge.cost is not None and charge.first_estimate is not None:
        # Settled with a figure but no counts.
        excess = max(0, charge.cost - charge.first_estimate)
        return 0, excess // price if price else 0, excess
    tokens = max(0, (charge.output_tokens or 0) - delivered)
    return 0, tokens, tokens * price
