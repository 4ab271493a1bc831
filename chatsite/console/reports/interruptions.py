"""Replies that people stopped or left, and what was paid for tokens that nobody received."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from chatsite.console.models import StopBand
from chatsite.console.rollups.kinds import ReportedModel
from chatsite.console.selection import Selection
from chatsite.console.sql import sums_of

_SUMS = ("replies", "abandoned", "delivered_tokens", "token_price", "unread_tokens", "unread_amount")


@dataclass
class UnreadTotals:
    replies: int = 0
    tokens: int = 0
    amount: int = 0

    def add(self, replies: int, tokens: int, amount: int) -> None:
        self.replies += replies
        self.tokens += tokens
        self.amount += amount


@dataclass
class InterruptionStats:
    measured: UnreadTotals = field(default_factory=UnreadTotals)
    """Where the provider has said what it billed, or bills only what it delivered."""
    at_worst: UnreadTotals = field(default_factory=UnreadTotals)
    """The others, as if each had run on to its output cap."""
    unpriced: int = 0
    delivered_tokens: int = 0
    stopped: Counter[int] = field(default_factory=Counter)
    """How many, by `stop_band` of the tokens that had arrived."""
    abandoned: Counter[int] = field(default_factory=Counter)
    open_caps: Counter[int] = field(default_factory=Counter)
    """For each output cap among `at_worst`, the sum of its replies' prices for a token."""

    @property
    def replies(self) -> int:
        return self.measured.replies + self.at_worst.replies

    @property
    def usual_tokens(self) -> int:
        return self.delivered_tokens // max(1, self.replies)

    @property
    def unread_tokens(self) -> int:
        return self.measured.tokens + self.at_worst.tokens

    def worst_case_saved_by(self, cap: int) -> int:
        """Counts delivered tokens above the cap too: it is the fall in these replies' ceilings."""
        return sum(max(0, old_cap - cap) * price for old_cap, price in self.open_caps.items())


def interruptions(selection: Selection) -> tuple[InterruptionStats, dict[ReportedModel, InterruptionStats]]:
    """In all, and for each model."""
    overall, by_model = InterruptionStats(), defaultdict[ReportedModel, InterruptionStats](InterruptionStats)
    rows = selection.periods(StopBand).values_list("source", "band", "open_cap").annotate(*sums_of(*_SUMS))
    for number, band, open_cap, replies, abandoned, delivered, price, tokens, amount in rows:
        source = selection.sources[number]
        for found in (overall, by_model[source.reported_model]):
            (found.at_worst if open_cap else found.measured).add(replies, tokens, amount)
            found.unpriced += 0 if source.unit else replies
            found.delivered_tokens += delivered
            found.stopped[band] += replies - abandoned
            found.abandoned[band] += abandoned
            found.open_caps[open_cap] += price
    return overall, dict(sorted(by_model.items()))
