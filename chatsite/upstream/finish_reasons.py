"""Sorts the many spellings of why a reply finished."""

import re
from enum import Enum

LONGEST_REASON = 40


class Finish(Enum):
    """Each value is searched for in the reason, in this order."""

    # Some gateways write a missing reason as a word.
    PLAIN = r"^(stop(_sequence|_word)?|eos(_token)?|end(_turn)?|completed?|finished|normal|null|none)$"
    FILTERED = r"filter|safety|sensitive|recitation|prohibited|block(list|ed)|spii|guardrail|moderation"
    REFUSED = r"^refusal"
    BROKEN = r"error|^abort|^insufficient_system_resource"
    AT_THE_CAP = r"length|^max_?(\w+_)?tokens|^token_limit|context_window"
    TOOL_CALL = r"tool_(call|use)|function_call"
    UNKNOWN = r""


def classify(reason: str) -> Finish:
    spelling = reason[:200].strip().lower()
    return next(finish for finish in Finish if re.search(finish.value, spelling))


def quotable(reason: str) -> str:
    """A visitor is shown a reason only if it is a few plain words, which no API key is."""
    is_words = len(reason) <= LONGEST_REASON and re.fullmatch(r"[^\W\d]+(:? [^\W\d]+)*", reason)
    return reason if is_words else ""
