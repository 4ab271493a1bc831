"""Spots an amount that was probably typed in the wrong unit. Each check gives the reason, or ""."""

from collections.abc import Callable

from chatsite.money import exact, parse_amount

SlipCheck = Callable[[int], str]

# Just outside what real models cost, in USD per million tokens.
_LOWEST_PRICE = parse_amount("0.005")
_LOWEST_CACHED_PRICE = parse_amount("0.0005")
_HIGHEST_PRICE = parse_amount("1000")
_HIGHEST_PRICE_PER_TOKEN = parse_amount("0.0002")
_HIGHEST_FEE = parse_amount("0.99")
# No currency is worth this much.
_HIGHEST_UNIT_RATE = parse_amount("5")


def in_price(amount: int, lowest: int = _LOWEST_PRICE) -> str:
    if 0 < amount < lowest:
        unit, factor = ("token", 10**6) if amount <= _HIGHEST_PRICE_PER_TOKEN else ("thousand tokens", 1000)
        return (
            f"{exact(amount)} looks like a price per {unit}, but prices are USD per million tokens. "
            f"Did you mean {exact(amount * factor)}?"
        )
    if amount > _HIGHEST_PRICE:
        return (
            f"{exact(amount)} is more than any model costs in USD per million tokens. Is it in another unit?"
        )
    return ""


def in_cached_price(amount: int) -> str:
    return in_price(amount, _LOWEST_CACHED_PRICE)


def in_fee(amount: int) -> str:
    if amount <= _HIGHEST_FEE:
        return ""
    return (
        f"{exact(amount)} looks like the fee for a thousand, but this is USD for each one. "
        f"Did you mean {exact(amount // 1000)}?"
    )


def in_unit_rate(amount: int) -> str:
    if amount <= _HIGHEST_UNIT_RATE:
        return ""
    return (
        f"{exact(amount)} looks like units per dollar, but the rate is USD per unit. "
        f"Did you mean {exact(parse_amount('1') ** 2 // amount)}?"
    )
