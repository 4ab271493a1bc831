"""Estimates how many tokens a text is, for when the provider has not said."""

import re
import string
from collections.abc import Iterable
from math import fsum
from operator import mul
from typing import Any

Size = tuple[int, ...]
"""Counts that describe a text and hold none of it. They add up, but for a word that a cut splits in two."""

# Tokens for each thing counted, until a model's own usage has taught us better (see calibration.py).
ASCII_WEIGHTS = {
    "word": 0.24,
    "gap": 0.58,
    "number": 0.8,
    "run of symbols": 0.95,
    "small letter": 0.045,
    "capital": 0.11,
    "digit": 0.35,
    "line break": 0.72,
    "symbol": 0.03,
}
# By the first byte of a character in UTF-8.
_SCRIPTS = {
    "accented Latin": (range(0xC2, 0xCC), 1.6),
    "Greek, Cyrillic, Hebrew, Arabic": (range(0xCC, 0xE0), 0.19),
    "Indic, Thai, Vietnamese": ((0xE0, 0xE1), 0.35),
    "kana, CJK punctuation": ((0xE3,), 0.7),
    "Han": (range(0xE4, 0xEA), 0.66),
    "Hangul": (range(0xEA, 0xEE), 0.5),
    "other signs": ((0xE2, 0xEE, 0xEF), 1.1),
    "emoji": (range(0xF0, 0xF5), 1.8),
}
# A vocabulary made for English has a token for each of these, and spells other Han characters in bytes.
_COMMONEST_HAN = re.compile(
    "[的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年过发后作里]"
)
SCRIPT_WEIGHTS = {name: weight for name, (_, weight) in _SCRIPTS.items()} | {"commonest Han": 0.66}
WEIGHTS = (*ASCII_WEIGHTS.values(), *SCRIPT_WEIGHTS.values())
NAMES = (*ASCII_WEIGHTS, *SCRIPT_WEIGHTS)
_HAN = NAMES.index("Han")
TOKENS_PER_MESSAGE = 4.0
HIDDEN_TOKENS = 3.0
NO_TEXT: Size = (0,) * len(WEIGHTS)


def _table(*classes: Iterable[int]) -> bytes:
    """Maps a byte to the number of its class, from 1, and any other byte to 0."""
    numbers = {byte: number for number, members in enumerate(classes, 1) for byte in members}
    return bytes(numbers.get(byte, 0) for byte in range(256))


_SMALL, _BLANK = string.ascii_lowercase.encode(), b" \t"
_DIGITS, _SYMBOLS = string.digits.encode(), string.punctuation.encode()
_RUNS = [_table(members) for members in (_SMALL, _BLANK, _DIGITS, _SYMBOLS)]
_RARER = _table(
    string.ascii_uppercase.encode(), _DIGITS, b"\n", _SYMBOLS, *(first for first, _ in _SCRIPTS.values())
)
_RARER_CLASSES = range(1, max(_RARER) + 1)
_NOT_RARER = bytes(byte for byte in range(256) if not _RARER[byte])


def measure(text: str) -> Size:
    data = b"\0" + text.encode(errors="replace")
    marks = [data.translate(table) for table in _RUNS]
    rarer = data.translate(_RARER, _NOT_RARER)
    size = [*(each.count(b"\0\1") for each in marks), marks[0].count(1), *map(rarer.count, _RARER_CLASSES)]
    commonest = len(_COMMONEST_HAN.findall(text)) if size[_HAN] else 0
    size[_HAN] -= commonest
    return (*size, commonest)


def add(sizes: Iterable[Size]) -> Size:
    return tuple(map(sum, zip(NO_TEXT, *sizes, strict=True)))


def dot(counts: Iterable[float], weights: Iterable[float]) -> float:
    return fsum(map(mul, counts, weights))


def estimate(size: Size, calibration: dict[str, Any]) -> int:
    return max(round(dot(size, calibration.get("weights", WEIGHTS))), int(any(size)))


def fewest_in(deltas: int, calibration: dict[str, Any]) -> int:
    """The fewest tokens that this many deltas of a stream can hold."""
    return deltas if calibration.get("streams_whole_tokens") else 0


def estimate_prompt(size: Size, messages: int, calibration: dict[str, Any]) -> int:
    """For some of a prompt's messages. A whole prompt also has its `hidden_prompt`."""
    per_message: float = calibration.get("per_message", TOKENS_PER_MESSAGE)
    return estimate(size, calibration) + round(messages * per_message)


def hidden_prompt(calibration: dict[str, Any]) -> int:
    """What the provider adds to every prompt."""
    hidden: float = calibration.get("hidden", HIDDEN_TOKENS)
    return round(hidden)
