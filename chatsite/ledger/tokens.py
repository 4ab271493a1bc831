"""Estimates how many tokens a text is, for when the provider has not said."""

from collections.abc import Iterable
from typing import Any

Size = tuple[int, ...]
"""Counts that describe a text and hold none of it. The sizes of two texts add up to that of both."""

NO_TEXT: Size = (0, 0)
_TOKENS_PER_COUNT = (0.25, 0.7)
_TOKENS_PER_MESSAGE = 4


def measure(text: str) -> Size:
    ascii_characters = len(text.encode("ascii", "ignore"))
    return ascii_characters, len(text) - ascii_characters


def add(sizes: Iterable[Size]) -> Size:
    return tuple(map(sum, zip(NO_TEXT, *sizes, strict=True)))


def estimate(size: Size, calibration: dict[str, Any]) -> int:
    weights = calibration.get("weights", _TOKENS_PER_COUNT)
    tokens = sum(count * weight for count, weight in zip(size, weights, strict=True))
    return max(round(tokens), int(any(size)))


def estimate_prompt(size: Size, messages: int, calibration: dict[str, Any]) -> int:
    return estimate(size, calibration) + messages * _TOKENS_PER_MESSAGE
