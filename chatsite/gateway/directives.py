"""Slash directives in the last user message, which steer one scripted reply."""

import re
from dataclasses import dataclass

from chatsite.gateway import faults
from chatsite.gateway.faults import Fault
from chatsite.gateway.jobs import Prompt

MOST_TOKENS = 100_000
LONGEST_WAIT = 120
LIMITS = {
    "tokens": MOST_TOKENS,
    "count": MOST_TOKENS,
    "think": MOST_TOKENS,
    "pace": 1_000_000,
    "stall": LONGEST_WAIT,
    "pause": LONGEST_WAIT,
}

START = r"(?<!\S)/"
NUMBER = re.compile(
    rf"{START}({'|'.join(LIMITS)}) +([0-9]{{1,12}}(?:\.[0-9]{{1,6}})?)(?:@([0-9]{{1,9}}))?", re.I
)
SAMPLE = re.compile(rf"{START}(chinese|code|markdown)(?!\S)", re.I)
FAULT = re.compile(rf"{START}fault +({faults.SYNTAX})", re.I)
SAY = re.compile(rf"{START}say(?:\s|\Z)", re.I)
USER_LABEL = re.compile(r"^User: ?", re.M)


@dataclass(frozen=True)
class Directives:
    tokens: int | None = None
    count: int | None = None
    think: int = 0
    pace: float | None = None
    stall: float | None = None
    pause: float = 0
    pause_after: int = 0
    sample: str | None = None
    say: str | None = None
    fault: Fault | None = None


def question_and_earlier_turns(prompt: Prompt) -> tuple[str, int]:
    """The last user message. A raw prompt is read as a `User:`/`Assistant:` transcript if it is one."""
    if isinstance(prompt, str):
        *earlier, last = USER_LABEL.split(prompt)
        question = last.rstrip().removesuffix("\nAssistant:").rstrip("\n") if earlier else last
        return question, max(0, len(earlier) - 1) + sum(turn.count("\nAssistant:") for turn in earlier)
    spoken = [turn for turn in prompt if turn.role in ("user", "assistant")]
    question = next((turn.text for turn in reversed(spoken) if turn.role == "user"), "")
    return question, max(0, len(spoken) - 1)


def read_directives(question: str) -> Directives:
    head, *said = SAY.split(question, maxsplit=1)
    matches = {match[1].lower(): match for match in NUMBER.finditer(head)}
    numbers = {name: min(float(match[2]), LIMITS[name]) for name, match in matches.items()}
    sample, fault = SAMPLE.search(head), FAULT.search(head)
    return Directives(
        tokens=int(numbers["tokens"]) if "tokens" in numbers else None,
        count=int(numbers["count"]) if "count" in numbers else None,
        think=int(numbers.get("think", 0)),
        pace=numbers.get("pace"),
        stall=numbers.get("stall"),
        pause=numbers.get("pause", 0),
        pause_after=int(matches["pause"][3] or 0) if "pause" in matches else 0,
        sample=sample[1].lower() if sample else None,
        say=said[0] if said else None,
        fault=Fault.parse(fault[1]) if fault else None,
    )
