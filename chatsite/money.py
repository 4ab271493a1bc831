"""Money as whole numbers of 10^-10 USD, and how it is typed and shown."""

import re
from decimal import ROUND_HALF_UP, Decimal

DECIMALS = 10
UNITS_PER_USD = 10**DECIMALS
# Far above any real figure, and low enough for sums to stay within a 64-bit column.
LARGEST_AMOUNT = Decimal(1_000_000)

_PLAIN_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII | re.IGNORECASE)


def to_units(amount: Decimal) -> int:
    return int(amount.scaleb(DECIMALS).to_integral_value(ROUND_HALF_UP))


def to_decimal(units: int) -> Decimal:
    return Decimal(units).scaleb(-DECIMALS)


def parse_amount(text: str) -> int:
    """Read dollars as a person types them. A comma could mean two things, so it is refused."""
    number = text.strip().upper().removesuffix("USD").strip("$ ")
    if "," in number:
        raise ValueError(f"{text!r} has a comma: write decimals with a point, and no thousands separator")
    if not _PLAIN_NUMBER.fullmatch(number):
        raise ValueError(f"{text!r} is not an amount of dollars, zero or more, such as 2.50")
    amount = Decimal(number)
    if amount > LARGEST_AMOUNT:
        raise ValueError(f"{text!r} is more than the largest amount, {LARGEST_AMOUNT:,}")
    if amount and not to_units(amount):
        raise ValueError(f"{text!r} is less than the smallest amount, {exact(1)}")
    return to_units(amount)


def exact(units: int) -> str:
    """Every digit and no exponent: 0.00019799."""
    return f"{to_decimal(units).normalize():f}"


def exact_or_none(units: int | None) -> str | None:
    return None if units is None else exact(units)


def rounded(units: int, significant: int = 3, rounding: str = ROUND_HALF_UP) -> str:
    """At least cents, and as many more places as a small amount needs not to look like zero."""
    if not units:
        return "0"
    amount = to_decimal(units)
    places = max(2, significant - 1 - amount.adjusted())
    whole, fraction = f"{amount.quantize(Decimal(1).scaleb(-places), rounding):,f}".split(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}"


def dollars(units: int, *, approximate: bool = False) -> str:
    return f"≈ ${rounded(units, 2)}" if approximate else f"${rounded(units)}"
