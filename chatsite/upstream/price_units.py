"""Works out the unit of a list's prices. A unit is the power of ten that gives USD per million tokens."""

import re
from collections.abc import Sequence
from decimal import Decimal

from .values import Json

PER_TOKEN, PER_THOUSAND, PER_MILLION, TEN_THOUSANDTHS = 6, 3, 0, -4
UNITS = {"per_token": PER_TOKEN, "per_thousand": PER_THOUSAND, "per_million": PER_MILLION}

_UNIT_FIELDS = ("unit", "units", "price_unit", "pricing_unit", "billing_unit", "per", "per_tokens")
_CURRENCY_FIELDS = ("currency", "price_currency", "pricing_currency")
_DOLLARS = r"usd|(us)?dollars?|\$"
_QUANTITIES = {
    PER_TOKEN: r"1|1?tok(en)?s?",
    PER_THOUSAND: r"(1?k|1?thousand|1000)(tok(en)?s?)?",
    PER_MILLION: r"(1?m|1?million|1000000|1e6)(tok(en)?s?)?",
}

# These are for the higher of a model's input and output prices, in USD per million tokens.
_LOWEST, _HIGHEST = Decimal("0.001"), Decimal(2000)
_LOWEST_USUAL, _HIGHEST_USUAL = Decimal("0.01"), Decimal(200)
# A smaller figure could as well be an expensive model's price per thousand tokens.
_LOWEST_CLEARLY_PER_MILLION = Decimal("0.125")


class UnreadableUnit(Exception):
    """The list names another currency, or a unit that is not understood."""


def stated_unit(*places: Json) -> int | None:
    """The unit that the first of these objects names, if any does."""
    if any(not re.fullmatch(_DOLLARS, text) for text in _texts(places, _CURRENCY_FIELDS)):
        raise UnreadableUnit
    for text in _texts(places, _UNIT_FIELDS):
        if quantity := re.sub(f"{_DOLLARS}|per", "", text):
            for unit, pattern in _QUANTITIES.items():
                if re.fullmatch(pattern, quantity):
                    return unit
            raise UnreadableUnit
    return None


def plausible_unit(figures: Sequence[Decimal], candidates: Sequence[int]) -> int | None:
    """The only unit in which more of a list's figures are usual prices than are absurd ones."""
    found = [unit for unit in candidates if sum(_evidence(figure, unit) for figure in figures if figure) > 0]
    return found[0] if len(found) == 1 else None


def is_possible(figure: Decimal, unit: int) -> bool:
    return not figure or _LOWEST <= figure.scaleb(unit) <= _HIGHEST


def _evidence(figure: Decimal, unit: int) -> int:
    price = figure.scaleb(unit)
    if not _LOWEST_USUAL <= price <= _HIGHEST:
        return -1
    return price <= _HIGHEST_USUAL and (unit != PER_MILLION or price >= _LOWEST_CLEARLY_PER_MILLION)


def _texts(places: Sequence[Json], names: Sequence[str]) -> list[str]:
    values = (place.get(name) for place in places for name in names)
    return [re.sub(r"[\s_/,-]", "", str(value).lower()) for value in values if value]
