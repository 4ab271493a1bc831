"""What the reports need to know of one charge."""

from datetime import date, datetime, tzinfo
from typing import NamedTuple
from uuid import UUID

from chatsite.catalog.rates import MILLION
from chatsite.console.models import INTERRUPTED
from chatsite.ledger.models import Status
from chatsite.upstream.events import USD


class ChargeRow(NamedTuple):
    """The columns that are read from a charge."""

    id: int
    created_at: datetime
    session_id: UUID
    started_at: datetime
    visitor_id: int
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
    has_final_usage: bool
    output_cap: int
    delivered_tokens: int
    bills_only_delivered: bool
    output_rate: int | None


class KindKey(NamedTuple):
    """What makes a `Kind`."""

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


def kind_key(charge: ChargeRow) -> KindKey:
    model = (charge.provider_name, charge.model_name, charge.pretend)
    if charge.status == Status.STREAMING:
        return KindKey(*model, "", charge.status, "", "")
    return KindKey(*model, _unit(charge), charge.status, charge.cause, charge.basis)


def entry_row(charge: ChargeRow, kind: int, zone: tzinfo) -> EntryRow:
    day = charge.created_at.astimezone(zone).date()
    place = (charge.id, charge.created_at, day, kind, charge.session_id, charge.started_at, charge.visitor_id)
    if charge.status == Status.STREAMING:
        return EntryRow(*place)
    amount = (charge.provider_cost if charge.cost is None else charge.cost) or 0
    tokens = (charge.input_tokens or 0, charge.output_tokens or 0, charge.cached_tokens or 0)
    price = _token_price(charge, amount)
    unread = _unread(charge, price) if charge.status in INTERRUPTED else (0, 0, 0)
    return EntryRow(*place, amount, *tokens, charge.delivered_tokens, price, *unread)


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


def _unit(charge: ChargeRow) -> str:
    if charge.cost is not None:
        return USD
    return "" if charge.provider_cost is None else charge.provider_unit


def _token_price(charge: ChargeRow, amount: int) -> int:
    """The output price, never more than the bill implies; with no price, the reply's average token."""
    output = charge.output_tokens or 0
    if charge.cost is None or charge.output_rate is None:
        return amount // max(1, (charge.input_tokens or 0) + output)
    listed = (charge.output_rate + MILLION // 2) // MILLION
    return min(listed, amount // output) if output else listed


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
