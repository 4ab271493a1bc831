"""Looks prices up in genai-prices. It runs as a child process, since loading it takes about 100 MB."""

import asyncio
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from chatsite.upstream.prices import FEES, Amounts, Conditions, PriceTier, QuotedPrice

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached_input": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "reasoning": "output_reasoning_mtok",
    "request": "requests_kcount",
    "search": "web_searches_kcount",
}


@dataclass(frozen=True)
class LibraryAnswer:
    prices: dict[str, QuotedPrice | None]
    newest_change: date
    """The package does not date its data, but it is at least about as new as this."""


async def library_prices(provider_id: str, model_names: list[str]) -> LibraryAnswer:
    """Today's prices of these models at this provider."""
    command = (sys.executable, "-m", __name__, provider_id, json.dumps(model_names))
    child = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    output, _ = await child.communicate()
    found, newest_change = json.loads(output)
    prices = {name: _from_json(tiers) for name, tiers in found.items()}
    return LibraryAnswer(prices, date.fromisoformat(newest_change))


def _from_json(found: list[dict[str, Any]]) -> QuotedPrice | None:
    tiers = [
        PriceTier(tier["when"], {name: Decimal(amount) for name, amount in tier["amounts"].items()})
        for tier in found
    ]
    is_priced = tiers and {"input", "output"} <= tiers[0].amounts.keys()
    return QuotedPrice(tiers[0].amounts, tiers[1:]) if is_priced else None


def _look_up(provider_id: str, model_name: str, now: datetime) -> Iterator[PriceTier]:
    """The ordinary price, then its tiers."""
    from genai_prices import Usage, calc_price

    try:
        # Gemini lists its ids with a prefix that the library does not know.
        model = calc_price(Usage(), model_name.removeprefix("models/"), provider_id=provider_id).model
    except LookupError:
        return
    windows = list(_daily_windows(model, now)) or [({}, model.get_prices(now))]
    ordinary = min((price for _, price in windows), key=lambda price: _amounts(price, 0).get("output", 0))
    yield from _by_prompt_size(ordinary, {})
    for when, price in windows:
        if price != ordinary:
            yield from _by_prompt_size(price, when)
    for service in sorted({each.when.get("service_tier", "") for each in model.price_variants or ()} - {""}):
        if (price := model.get_prices(now, {"service_tier": service})) != model.get_prices(now):
            yield from _by_prompt_size(price, {"service": service})


def _daily_windows(model: "ModelInfo", now: datetime) -> Iterator[tuple[Conditions, "ModelPrice"]]:
    edges: list[time] = [
        getattr(constraint, edge)
        for constraint in _constraints(model)
        for edge in ("start_time", "end_time")
        if hasattr(constraint, edge)
    ]
    moments = (datetime.combine(now.date(), edge, edge.tzinfo or UTC).astimezone(UTC) for edge in edges)
    starts = {moment.hour * 100 + moment.minute: moment for moment in moments}
    clocks = sorted(starts)
    for start, end in zip(clocks, clocks[1:] + clocks[:1], strict=True):
        yield {"hours": [start, end]}, model.get_prices(starts[start])


def _by_prompt_size(price: "ModelPrice", when: Conditions) -> Iterator[PriceTier]:
    yield PriceTier(when, _amounts(price, 0))
    given = [vars(price).get(field) for field in _FIELDS.values()]
    for above in sorted({tier.start for each in given for tier in getattr(each, "tiers", ())}):
        yield PriceTier(when | {"above": above}, _amounts(price, above + 1))


def _amounts(price: "ModelPrice", prompt_tokens: int) -> Amounts:
    amounts = {}
    for name, field in _FIELDS.items():
        if (given := vars(price).get(field)) is not None:
            passed = [tier.price for tier in getattr(given, "tiers", ()) if prompt_tokens > tier.start]
            amount = passed[-1] if passed else getattr(given, "base", given)
            amounts[name] = amount / 1000 if name in FEES else amount
    return amounts


def _constraints(model: "ModelInfo") -> list[object]:
    return [each.constraint for each in model.prices] if isinstance(model.prices, list) else []


def _newest_change(today: date) -> date:
    from genai_prices.data import providers

    constraints = (
        each for provider in providers for model in provider.models for each in _constraints(model)
    )
    days: list[date] = [day for each in constraints if (day := getattr(each, "start_date", None))]
    return max((day for day in days if day <= today), default=today)


def _main(provider_id: str, model_names: str) -> None:
    now = datetime.now(UTC)
    found = {name: list(map(asdict, _look_up(provider_id, name, now))) for name in json.loads(model_names)}
    print(json.dumps([found, _newest_change(now.date())], default=str))


if __name__ == "__main__":
    _main(*sys.argv[1:])
