"""Finds the prices and their tiers in one entry of a model list, in whatever unit the list uses."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from .price_units import PER_MILLION, PER_TOKEN, TEN_THOUSANDTHS
from .prices import UNPREDICTABLE, Amounts, Conditions, PriceTier, QuotedPrice
from .values import Json, as_amount, as_count, as_name, as_object, as_objects, dig, first_amount, first_count


@dataclass(frozen=True, eq=False)
class PriceFormat:
    places: tuple[str, ...]
    """Paths to the object that holds the prices. The empty path is the entry itself."""
    fields: dict[str, tuple[str, ...]]
    units: tuple[int, ...] = (PER_TOKEN, PER_MILLION)
    """Those that lists in this format are known to use."""


LITELLM = PriceFormat(
    ("model_info", ""),
    {
        "input": ("input_cost_per_token",),
        "output": ("output_cost_per_token",),
        "cached_input": ("cache_read_input_token_cost",),
        "cache_write": ("cache_creation_input_token_cost",),
        "reasoning": ("output_cost_per_reasoning_token",),
        "request": ("input_cost_per_request",),
        "search": ("search_context_cost_per_query.search_context_size_medium",),
    },
    (PER_TOKEN,),
)
_XAI = PriceFormat(
    ("",),
    {
        "input": ("prompt_text_token_price",),
        "output": ("completion_text_token_price",),
        "cached_input": ("cached_prompt_text_token_price",),
    },
    (TEN_THOUSANDTHS,),
)
_NOVITA = PriceFormat(
    ("",),
    {"input": ("input_token_price_per_m",), "output": ("output_token_price_per_m",)},
    (TEN_THOUSANDTHS, PER_MILLION),
)
_REQUESTY = PriceFormat(
    ("", "pricing"),
    {
        "input": ("input_price",),
        "output": ("output_price",),
        "cached_input": ("cached_price",),
        "cache_write": ("caching_price",),
    },
)
_COMMON = PriceFormat(
    ("pricing", "metadata.pricing", "model_spec.pricing", "price", "cost"),
    {
        "input": ("prompt", "input", "input_tokens", "input.usd"),
        "output": ("completion", "output", "output_tokens", "output.usd"),
        "cached_input": ("input_cache_read", "cached_input", "cache_read", "cache_read_tokens"),
        "cache_write": ("input_cache_write", "cache_write"),
        "reasoning": ("internal_reasoning",),
        "request": ("request",),
        "search": ("web_search",),
    },
)
_FORMATS = (_COMMON, LITELLM, _XAI, _NOVITA, _REQUESTY)

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_CONDITION_FIELDS = ("min_prompt_tokens", "prompt_tokens_threshold", "utc_start", "utc_end", "utc_days")
_SUFFIX = re.compile(r"(.+?)(?:_above_(\d{1,5})k_tokens)?(?:_(priority|flex|fast|ultrafast))?")
_CLOCK_RANGE = re.compile(r"(\d\d?):(\d\d) ?- ?(\d\d?):(\d\d)", re.ASCII)
_HINT_OF_TIERS = re.compile(r"tiers|tiered|peak|_over_\d|^extended$")
_TIER_FIELDS = ("service_tiers", "tiered_pricing", "off_peak_pricing")
_MOST_TIERS = 100


@dataclass(frozen=True)
class FoundPrice:
    format: PriceFormat
    place: Json
    price: QuotedPrice


def find_price(entry: Json) -> FoundPrice | None:
    for price_format in _FORMATS:
        for path in price_format.places:
            place = as_object(dig(entry, path)) if path else entry
            amounts = _amounts(place, price_format)
            if "input" in amounts and "output" in amounts:
                tiers = [tier for read in _TIER_READERS for tier in read(place, price_format) if tier.amounts]
                is_certain = not _has_unread_tiers(place, price_format) and all(
                    tier.when != UNPREDICTABLE for tier in tiers
                )
                price = QuotedPrice(amounts, tiers, is_certain)
                return FoundPrice(price_format, place, price) if len(tiers) <= _MOST_TIERS else None
    return None


def _amounts(place: Json, price_format: PriceFormat, suffix: str = "") -> Amounts:
    found = {
        name: first_amount(place, *(path + suffix for path in paths))
        for name, paths in price_format.fields.items()
    }
    # OpenRouter writes 0 where reasoning has no price of its own and is billed as output.
    found["reasoning"] = found.get("reasoning") or None
    return {name: amount for name, amount in found.items() if amount is not None}


def _names_by_field(price_format: PriceFormat) -> dict[str, str]:
    return {path: name for name, paths in price_format.fields.items() for path in paths}


def _has_unread_tiers(place: Json, price_format: PriceFormat) -> bool:
    known = {*_TIER_FIELDS, *(f"{path}_tiers" for path in _names_by_field(price_format))}
    return any(value and key not in known and _HINT_OF_TIERS.search(key) for key, value in place.items())


def _overrides(place: Json, price_format: PriceFormat) -> Iterator[PriceTier]:
    """OpenRouter's `overrides`, and Requesty's `pricing` bands."""
    for entry in as_objects(place.get("overrides") or place.get("pricing")):
        yield PriceTier(_override_conditions(entry, place), _amounts(entry, price_format))


def _override_conditions(entry: Json, place: Json) -> Conditions:
    for key, value in entry.items():
        is_price = key in place or (type(value) in (str, type(None)) and as_amount(value or "0") is not None)
        if not (is_price or key.endswith("_price") or key in _CONDITION_FIELDS):
            return UNPREDICTABLE
    when: Conditions = {}
    if (above := first_count(entry, "min_prompt_tokens", "prompt_tokens_threshold")) is not None:
        when["above"] = above
    start, end = as_count(entry.get("utc_start")), as_count(entry.get("utc_end"))
    if start is not None and end is not None:
        when["hours"] = [start, end]
    if type(days := entry.get("utc_days")) is list and all(day in _WEEKDAYS for day in days):
        when["days"] = [_WEEKDAYS.index(day) for day in days]
    given = sum(entry.get(key) is not None for key in _CONDITION_FIELDS)
    return when if when and given == len(when) + ("hours" in when) else UNPREDICTABLE


def _bands(place: Json, price_format: PriceFormat) -> Iterator[PriceTier]:
    """Vercel's `input_tiers` and the like, then LiteLLM's `tiered_pricing`."""
    for path, name in _names_by_field(price_format).items():
        for band in sorted(as_objects(place.get(f"{path}_tiers")), key=lambda each: _start_of(each) or 0):
            if (cost := as_amount(band.get("cost"))) is not None and (start := _start_of(band)):
                yield PriceTier({"above": start - 1}, {name: cost})
    for band in as_objects(place.get("tiered_pricing")):
        limits = band.get("range")
        above = as_count(limits[0]) if type(limits) is list and limits else None
        yield PriceTier(UNPREDICTABLE if above is None else {"above": above}, _amounts(band, price_format))


def _start_of(band: Json) -> int | None:
    return as_count(band.get("min"))


def _long_context(place: Json, price_format: PriceFormat) -> Iterator[PriceTier]:
    """xAI writes 0 where the ordinary price goes on applying."""
    if start := as_count(place.get("long_context_threshold")):
        amounts = _amounts(place, price_format, "_long_context")
        yield PriceTier({"above": start - 1}, {name: amount for name, amount in amounts.items() if amount})


def _off_peak(place: Json, price_format: PriceFormat) -> Iterator[PriceTier]:
    """LiteLLM's daily windows. Its weekly ones are not read."""
    schedule = as_object(place.get("off_peak_pricing"))
    amounts = _amounts(schedule, price_format)
    windows = _CLOCK_RANGE.findall(str(schedule.get("hours_utc")))
    for start_hour, start_minute, end_hour, end_minute in windows:
        yield PriceTier({"hours": [int(start_hour + start_minute), int(end_hour + end_minute)]}, amounts)
    if not windows or schedule.get("windows"):
        yield PriceTier(UNPREDICTABLE, amounts)


def _suffixed(place: Json, price_format: PriceFormat) -> Iterator[PriceTier]:
    """LiteLLM's `..._above_200k_tokens` and `..._priority`."""
    names = _names_by_field(price_format)
    found: dict[tuple[str, int], Amounts] = {}
    for key, value in place.items():
        parts = _SUFFIX.fullmatch(key) if value else None
        if parts and parts[1] in names and parts[1] != key and (amount := as_amount(value)):
            found.setdefault((parts[3] or "", int(parts[2] or 0) * 1000), {})[names[parts[1]]] = amount
    for (service, above), amounts in sorted(found.items()):
        when: Conditions = {"service": service} if service else {}
        yield PriceTier(when | {"above": above} if above else when, amounts)


def _service_tiers(place: Json, price_format: PriceFormat) -> Iterator[PriceTier]:
    for name, prices in as_object(place.get("service_tiers")).items():
        yield PriceTier({"service": as_name(name)}, _amounts(as_object(prices), price_format))


_TIER_READERS = (_overrides, _bands, _long_context, _suffixed, _off_peak, _service_tiers)
