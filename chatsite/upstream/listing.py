"""Reads a provider's model list, with prices where it gives them."""

from collections import defaultdict
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from .client import get_json
from .endpoint import Endpoint
from .events import UnknownShape, UpstreamError
from .price_formats import LITELLM, FoundPrice, PriceFormat, find_price
from .price_units import UNITS, UnreadableUnit, is_possible, plausible_unit, stated_unit
from .prices import FEES, Amounts, PriceTier, QuotedPrice, one_of
from .profiles import PROFILES, Profile
from .values import Json, as_name, as_object, as_objects, dig, first_count

_WINDOWS = (
    "context_length",
    "context_window",
    "context_size",
    "max_context_length",
    "max_model_len",
    "max_input_tokens",
    "inputTokenLimit",
    "model_info.max_input_tokens",
    "metadata.context_length",
    "meta.n_ctx",
    "meta.n_ctx_train",
)
_MOST_PAGES = 50


@dataclass(frozen=True, slots=True)
class ListedModel:
    id: str
    label: str
    context_window: int | None = None
    price: QuotedPrice | None = None
    aliases: tuple[str, ...] = ()
    """Other ids that the provider takes for it."""


async def list_models(endpoint: Endpoint) -> list[ListedModel]:
    path = endpoint.profile.models_path
    try:
        return await _read_pages(endpoint, path)
    except UpstreamError as error:
        # The list with prices may be closed to this key while the plain one is open.
        if path == "/models" or error.status not in (401, 403, 404):
            raise
    return await _read_pages(endpoint, "/models")


async def _read_pages(endpoint: Endpoint, path: str) -> list[ListedModel]:
    answer = page = await get_json(endpoint, path)
    rows, cursors = _rows(page), set[str]()
    while dig(page, "has_more") is True and len(cursors) < _MOST_PAGES:
        cursor = as_name(page.get("last_id"))
        if not cursor or cursor in cursors:
            break
        cursors.add(cursor)
        page = await get_json(endpoint, path, {"after_id": cursor})
        rows = rows + _rows(page)
    return read_models(as_object(answer) | {"data": rows}, endpoint.profile)


def read_models(answer: Any, profile: Profile = PROFILES["generic"]) -> list[ListedModel]:
    rows = _rows(answer)
    by_id = defaultdict(list)
    for row in as_objects(rows):
        if model_id := as_name(row.get("id") or row.get("model_name") or row.get("name")):
            by_id[model_id].append(row)
    if rows and not by_id:
        raise UnknownShape("The model list is in a shape that is not understood.")
    prices = _ListPrices(as_object(answer), as_objects(rows), profile)
    return [_read_model(model_id, deployments, prices) for model_id, deployments in by_id.items()]


def _rows(answer: Any) -> list[Any]:
    for rows in (answer, dig(answer, "data"), dig(answer, "models")):
        if type(rows) is list:
            return rows
    raise UnknownShape("The model list is in a shape that is not understood.")


class _ListPrices:
    """Gives the prices of one list in USD per million tokens, or not at all."""

    def __init__(self, envelope: Json, rows: list[Json], profile: Profile) -> None:
        self._envelope = envelope
        self._profiles_unit = UNITS.get(profile.price_unit)
        entries = [entry for row in rows for entry in (row, *_hosts(row))]
        self._found = {id(entry): found for entry in entries if (found := find_price(entry))}
        figures: dict[PriceFormat, list[Decimal]] = defaultdict(list)
        for entry in entries:
            if (found := self._found.get(id(entry))) and not self._names_a_unit(found, entry):
                figures[found.format].append(_higher_price(found))
        self._plausible = {each: plausible_unit(figures[each], each.units) for each in figures}

    def of(self, entry: Json) -> QuotedPrice | None:
        found = self._found.get(id(entry))
        if found is None:
            return None
        figure = _higher_price(found)
        # LiteLLM writes zeros for a model that it cannot price, and Together for one rented by the hour.
        if not figure and (found.format is LITELLM or "hourly" in found.place):
            return None
        try:
            unit = self._unit(found, entry)
        except UnreadableUnit:
            return None
        if unit is None:
            # Nothing is nothing in every unit.
            is_free = not (found.price.tiers or any(found.price.amounts.values()))
            return found.price if is_free else None
        return _in_dollars(found.price, unit) if is_possible(figure, unit) else None

    def _unit(self, found: FoundPrice, entry: Json) -> int | None:
        units = found.format.units
        known = (
            stated_unit(found.place, entry, self._envelope),
            units[0] if len(units) == 1 else self._profiles_unit,
            self._plausible.get(found.format),
        )
        return next((unit for unit in known if unit is not None), None)

    def _names_a_unit(self, found: FoundPrice, entry: Json) -> bool:
        try:
            return stated_unit(found.place, entry, self._envelope) is not None
        except UnreadableUnit:
            return True


def _read_model(model_id: str, deployments: list[Json], prices: _ListPrices) -> ListedModel:
    row = deployments[0]
    windows = (first_count(entry, *_WINDOWS) for entry in deployments)
    return ListedModel(
        id=model_id,
        label=as_name(row.get("display_name") or row.get("displayName") or row.get("name")) or model_id,
        context_window=min(filter(None, windows), default=None),
        price=_price_of_deployments(deployments, prices) or _price_of_hosts(row, prices),
        aliases=_aliases(model_id, row),
    )


def _price_of_deployments(deployments: list[Json], prices: _ListPrices) -> QuotedPrice | None:
    """The most expensive one's. One with no price could be more expensive than any."""
    known = [price for row in deployments if (price := prices.of(row))]
    known.sort(key=lambda price: price.amounts["input"] + price.amounts["output"], reverse=True)
    return one_of(known) if len(known) == len(deployments) else None


def _price_of_hosts(row: Json, prices: _ListPrices) -> QuotedPrice | None:
    """Hugging Face prices each host of a model."""
    hosts = _hosts(row)
    known = [price for host in hosts if (price := prices.of(host))]
    return one_of(known, are_all_known=len(known) == len(hosts)) if known else None


def _hosts(row: Json) -> list[Json]:
    return as_objects(row.get("providers"))


def _aliases(model_id: str, row: Json) -> tuple[str, ...]:
    listed = row["aliases"] if type(row.get("aliases")) is list else []
    # Gemini and Ollama also take an id without its prefix or its default tag.
    short = model_id.removeprefix("models/").removesuffix(":latest")
    return tuple(name for name in map(as_name, [*listed, short]) if name and name != model_id)


def _higher_price(found: FoundPrice) -> Decimal:
    return max(found.price.amounts["input"], found.price.amounts["output"])


def _in_dollars(price: QuotedPrice, unit: int) -> QuotedPrice:
    tiers = [PriceTier(tier.when, _scaled(tier.amounts, unit)) for tier in price.tiers]
    return replace(price, amounts=_scaled(price.amounts, unit), tiers=tiers)


def _scaled(amounts: Amounts, unit: int) -> Amounts:
    scaled = {name: amount if name in FEES else amount.scaleb(unit) for name, amount in amounts.items()}
    if scaled.get("search", 0) >= 1:
        scaled["search"] /= 1000  # No search costs a dollar: this is the price of a thousand.
    return scaled
