"""Sums over replies, and the kinds of money that must never be summed together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple, TypeVar

from chatsite.ledger.models import Basis
from chatsite.ledger.totals import Total
from chatsite.money import dollars, rounded
from chatsite.upstream.events import USD

Group = TypeVar("Group", bound=Hashable)


class ReplyStats(NamedTuple):
    replies: int = 0
    amount: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    stops: int = 0
    unknown: int = 0
    """How many replies ended with no figure."""
    estimated: int = 0
    """How much of the amount is an estimate."""

    @classmethod
    def sum(cls, parts: Iterable["ReplyStats"]) -> "ReplyStats":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def firm(self) -> int:
        return self.amount - self.estimated


def grouped(pairs: Iterable[tuple[Group, ReplyStats]]) -> defaultdict[Group, ReplyStats]:
    members = defaultdict(list)
    for group, stats in pairs:
        members[group].append(stats)
    return defaultdict(ReplyStats, {group: ReplyStats.sum(parts) for group, parts in members.items()})


class Currency(NamedTuple):
    """One kind of money. A report shows one currency, with the replies that have no figure at all."""

    pretend: bool = False
    unit: str = USD

    @property
    def key(self) -> str:
        if self.is_dollars:
            return "pretend" if self.pretend else "usd"
        return self.label

    @property
    def label(self) -> str:
        name = "dollars" if self.is_dollars else self.unit
        return f"pretend {name}" if self.pretend else name

    @property
    def is_dollars(self) -> bool:
        return self.unit == USD

    def write(self, amount: int, *, approximate: bool = False) -> str:
        if amount < 0:
            return "−" + self.write(-amount)
        if self.is_dollars:
            return dollars(amount, approximate=approximate)
        return f"{'≈ ' if approximate else ''}{rounded(amount)} {self.unit}"

    def total(self, stats: ReplyStats) -> Total:
        """In the chat page's words."""
        total = Total(has_unknown=bool(stats.unknown))
        basis = Basis.ESTIMATED if stats.estimated else Basis.REPORTED
        total.add(stats.amount if self.is_dollars else None, stats.amount, self.unit, basis, self.pretend)
        return total
