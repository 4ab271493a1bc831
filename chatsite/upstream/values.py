"""Reads values out of a provider's JSON, which can hold anything anywhere."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from .text import storable

Json = dict[str, Any]

NUMBER_TYPES = (int, float, Decimal)

MOST_TOKENS = 2**31 - 1
_LARGEST_AMOUNT = Decimal(10) ** 15
_SMALLEST_EXPONENT = -60
_LONGEST_NAME = 200
_NUMERAL = re.compile(r"\d{1,30}(\.\d{1,50})?([eE][-+]?\d{1,2})?", re.ASCII)
_NUMBER_FOR_TEXT = re.compile(
    rb'"(?:content|text|delta|refusal|thinking|summary|reasoning|reasoning_content)"\s*:\s*'
    rb"(-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
)


def parse_exactly(data: bytes) -> Any:
    """JSON with fractions as Decimal, tolerating lone surrogates and bad UTF-8. Raises ValueError."""
    try:
        return json.loads(data.decode("utf-8-sig", "replace"), parse_float=Decimal, strict=False)
    except (RecursionError, ArithmeticError) as error:
        raise ValueError("The JSON is nested too deeply or holds an absurd number.") from error


def parse_or_none(data: bytes) -> Any:
    try:
        return parse_exactly(data)
    except ValueError:
        return None


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}


def as_objects(value: Any) -> list[Json]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def as_name(value: Any) -> str:
    """An id or a label that fits a column, or ""."""
    return storable(value[:_LONGEST_NAME]).strip() if type(value) is str else ""


def as_written(number: float | Decimal, payload: bytes) -> str:
    """A number that `payload` holds in place of text, spelt as it is there: `2.50` is not `2.5`."""
    value = float(str(number))
    numerals = {numeral.decode() for numeral in _NUMBER_FOR_TEXT.findall(payload) if float(numeral) == value}
    return numerals.pop() if len(numerals) == 1 else str(number)


def first_given(value: Any, otherwise: Any) -> Any:
    """Like `or`, except that the number 0 counts."""
    return value if value or type(value) in NUMBER_TYPES else otherwise


def as_amount(value: Any) -> Decimal | None:
    """A finite number that is not negative, whether sent as a number or as a string."""
    if type(value) in (int, Decimal) or (type(value) is str and _NUMERAL.fullmatch(value)):
        amount = Decimal(value)
        if 0 <= amount < _LARGEST_AMOUNT:
            return amount.copy_abs() if amount.adjusted() > _SMALLEST_EXPONENT else Decimal(0)
    return None


def as_count(value: Any) -> int | None:
    amount = as_amount(value)
    return int(amount) if amount is not None and amount <= MOST_TOKENS else None


def at_most(part: int | None, whole: int | None) -> int | None:
    return part if part is None or whole is None else min(part, whole)


def dig(value: Any, path: str) -> Any:
    """The value at a dotted path, or None."""
    for key in path.split("."):
        if type(value) is not dict:
            return None
        value = value.get(key)
    return value


def first_count(block: Json, *paths: str) -> int | None:
    return next((count for path in paths if (count := as_count(dig(block, path))) is not None), None)


def first_amount(block: Json, *paths: str) -> Decimal | None:
    return next((amount for path in paths if (amount := as_amount(dig(block, path))) is not None), None)


def bounded_copy(block: Json, most_values: int = 120, most_depth: int = 4) -> Json:
    """A small copy that any database takes as JSON, with fractions as their exact strings."""
    return as_object(_copy(block, iter(range(most_values)), most_depth))


def _copy(value: Any, budget: Iterator[int], depth_left: int) -> Any:
    if isinstance(value, dict | list) and not depth_left:
        return None
    if isinstance(value, dict):
        pairs = zip(value.items(), budget, strict=False)
        return {as_name(key): _copy(item, budget, depth_left - 1) for (key, item), _ in pairs}
    if isinstance(value, list):
        items = zip(islice(value, 10), budget, strict=False)
        return [_copy(item, budget, depth_left - 1) for item, _ in items]
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return as_name(str(value))
