"""Works out a model's prices from what its replies were charged. Writes nothing."""

from collections.abc import Iterator, Sequence
from math import gcd, sqrt
from typing import Any, NamedTuple

from chatsite.catalog.rates import MILLION, PriceSource, Rates
from chatsite.ledger.tokens import dot
from chatsite.money import parse_amount
from chatsite.upstream.events import Usage

# The coarsest grid that a provider is known to round its figures to.
_COARSEST_ROUNDING = parse_amount("0.000002")
_PRECISION = 0.1
_MOST_SAMPLES = 40
# After a price change, only the newest samples agree with each other.
_SHORTER_WINDOWS = (20, 10, 6, 5, 4)
_FEWEST_UNEVEN_SAMPLES = 8
_UNEVENNESS = 0.1
_STILL_RIGHT = 0.005
_TOO_CHEAP = 1.25
_SINGULAR = 1e-9


class Paid(NamedTuple):
    usage: Usage
    cost: int


def refit(current: Rates | None, samples: Sequence[Paid]) -> Rates | None:
    """The price to hold from now on, given the latest charges, newest first. Often `current` itself."""
    distinct = list({(*_quantities(each.usage).values(), each.cost): each for each in samples}.values())
    samples = distinct[:_MOST_SAMPLES]
    if current and all(_is_close(current.cost(each.usage), each.cost, _STILL_RIGHT) for each in samples):
        return current
    fresh = next(_fits(samples), None)
    if fresh is None:
        # A price that proves too high is still a bound. One that proves too low must go.
        is_safe = current and all(_covers(current, each) for each in samples[:3])
        return current if is_safe else None
    is_same = current and all(
        _is_close(current.cost(each.usage), fresh.cost(each.usage), 4 * _STILL_RIGHT) for each in samples
    )
    return current if is_same else fresh


def _fits(samples: Sequence[Paid]) -> Iterator[Rates]:
    """Each price that the samples pin down, the most trustworthy first."""
    uncached = [each for each in samples if not (each.usage.cached_tokens or each.usage.cache_write_tokens)]
    attempts = [(samples, 1, True), (uncached, 1, True)]
    attempts += [(samples[:count], 2, True) for count in _SHORTER_WINDOWS if count < len(samples)]
    attempts += [(samples, _FEWEST_UNEVEN_SAMPLES, False)]
    for window, spare, is_exact in attempts:
        # Cached tokens always get their own price: taken for ordinary ones, they would make input look cheap.
        names = ["input", "output"]
        names += [name for name in ("cached_input", "cache_write") if any(_column(window, name))]
        for shape in (names, [*names, "request"]):
            rates = _fit(window, shape, is_exact=is_exact) if len(window) >= len(shape) + spare else None
            if rates and (window is not uncached or _covers(rates, samples[0])):
                yield rates


def _fit(samples: Sequence[Paid], names: list[str], *, is_exact: bool) -> Rates | None:
    """Least squares. An exact fit may miss only by rounding; an uneven one by a share of each cost."""
    scales = [1 if is_exact else max(each.cost, 1) for each in samples]
    costs = [each.cost / scale for each, scale in zip(samples, scales, strict=True)]
    columns = [[x / scale for x, scale in zip(_column(samples, name), scales, strict=True)] for name in names]
    inverse = _inverse([[dot(left, right) for right in columns] for left in columns])
    if inverse is None:
        return None
    totals = [dot(column, costs) for column in columns]
    prices = [dot(row, totals) for row in inverse]
    miss = max(abs(dot(row, prices) - cost) for *row, cost in zip(*columns, costs, strict=True))
    rounding = min(gcd(*(each.cost for each in samples)), _COARSEST_ROUNDING) if miss >= 1 else 1
    if miss > (rounding if is_exact else _UNEVENNESS):
        return None
    noise = max(miss, rounding / 2) if is_exact else max(miss, _STILL_RIGHT)
    found = dict(zip(names, prices, strict=True))
    for index, name in enumerate(names):
        yardstick = found["input" if name == "cached_input" else name]
        error = 2 * noise * sqrt(abs(inverse[index][index]))
        if error >= _PRECISION * yardstick or found[name] < -error:
            return None
    amounts: dict[str, Any] = {name: max(0, round(price)) for name, price in found.items()}
    return Rates(PriceSource.FITTED.value, **amounts)


def _quantities(usage: Usage) -> dict[str, float]:
    """How much of what each of a price's amounts is for."""
    cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
    return {
        "input": max(0, (usage.input_tokens or 0) - cached - written) / MILLION,
        "output": (usage.output_tokens or 0) / MILLION,
        "cached_input": cached / MILLION,
        "cache_write": written / MILLION,
        "request": 1,
    }


def _column(samples: Sequence[Paid], name: str) -> list[float]:
    return [_quantities(each.usage)[name] for each in samples]


def _covers(rates: Rates, paid: Paid) -> bool:
    return paid.cost <= rates.cost(paid.usage) * _TOO_CHEAP


def _is_close(amount: int, other: int, share: float) -> bool:
    return abs(amount - other) <= share * other


def _inverse(matrix: list[list[float]]) -> list[list[float]] | None:
    """Of a Gram matrix, which needs no pivoting. None if its columns depend on each other."""
    size = len(matrix)
    rows = [[*row, *(float(i == j) for j in range(size))] for i, row in enumerate(matrix)]
    for i in range(size):
        if rows[i][i] <= _SINGULAR * matrix[i][i]:
            return None
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[value - row[i] * each for value, each in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[size:] for row in rows]
