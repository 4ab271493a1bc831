"""How a session's cost grew, reply by reply, and what it went on."""

from collections import Counter
from dataclasses import dataclass, field
from uuid import UUID

from chatsite.console.models import INTERRUPTED
from chatsite.console.rollups.entries import ChargeRow, CostSplit, charge_rows, kind_key
from chatsite.console.selection import LedgerContents
from chatsite.console.stats import Currency
from chatsite.ledger.models import Charge, Status


@dataclass(frozen=True)
class ReplyCost:
    number: int
    """Its place among all of the session's replies."""
    amount: int
    split: CostSplit | None


@dataclass
class SessionCosts:
    """Of a session's replies in one currency."""

    currency: Currency
    replies: list[ReplyCost] = field(default_factory=list)
    by_model: Counter[str] = field(default_factory=Counter)
    input_tokens: int = 0
    output_tokens: int = 0
    longest_prompt: int = 0

    def add(self, number: int, charge: ChargeRow, model: str) -> None:
        self.replies.append(ReplyCost(number, charge.amount, charge.split()))
        self.by_model[model] += charge.amount
        self.input_tokens += charge.input_tokens or 0
        self.output_tokens += charge.output_tokens or 0
        self.longest_prompt = max(self.longest_prompt, charge.input_tokens or 0)

    @property
    def amount(self) -> int:
        return self.by_model.total()

    @property
    def split(self) -> CostSplit:
        return CostSplit(*map(sum, zip(*(each.split for each in self.replies if each.split), strict=True)))

    @property
    def not_split(self) -> int:
        """The cost of the replies that have no price to split it by."""
        return sum(each.amount for each in self.replies if each.split is None)

    @property
    def dearest(self) -> ReplyCost:
        return max(self.replies, key=lambda each: each.amount)

    @property
    def dearest_model(self) -> tuple[str, int]:
        return self.by_model.most_common(1)[0]


@dataclass(frozen=True)
class SessionBreakdown:
    by_currency: list[SessionCosts]
    stops: int
    unknown: int
    """How many replies ended with no figure, and so are in no currency."""


def breakdown(session: UUID, contents: LedgerContents) -> SessionBreakdown:
    charges = charge_rows(Charge.objects.filter(session=session).order_by("pk"))
    costs = {currency: SessionCosts(currency) for currency in contents.currencies}
    unknown = 0
    for number, charge in enumerate(charges, 1):
        if unit := kind_key(charge).unit:
            currency = Currency(charge.pretend, unit)
            model = contents.model_at(charge.provider_id, charge.provider_name, charge.model_name)
            costs.setdefault(currency, SessionCosts(currency)).add(number, charge, str(model))
        elif charge.status != Status.STREAMING:
            unknown += 1
    stops = sum(charge.status in INTERRUPTED for charge in charges)
    return SessionBreakdown([each for each in costs.values() if each.replies], stops, unknown)
