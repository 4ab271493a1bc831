"""Adds charges up and puts them into words, never mixing dollars, pretend dollars and other units."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from uuid import UUID

from django.utils.translation import gettext as _

from chatsite.ledger import rows
from chatsite.ledger.models import Basis, Charge, Status
from chatsite.money import dollars, rounded
from chatsite.upstream.events import USD

PRETEND = "pretend"
FIGURE_FIELDS = ("cost", "provider_cost", "provider_unit", "basis", "pretend")


@dataclass
class Total:
    amounts: Counter[str] = field(default_factory=Counter)
    """By unit: USD, PRETEND or a provider's own."""
    approximate: set[str] = field(default_factory=set)
    has_unknown: bool = False

    @classmethod
    def of(cls, charge: Charge) -> "Total":
        total = cls()
        total.add_charge(charge)
        return total

    def add_charge(self, charge: Charge) -> None:
        self.add(charge.cost, charge.provider_cost, charge.provider_unit, charge.basis, charge.pretend)

    def add(self, cost: int | None, provider_cost: int | None, unit: str, basis: str, pretend: bool) -> None:
        """Takes a charge's FIGURE_FIELDS, or their sums over charges that agree in the last three."""
        amount = provider_cost if cost is None else cost
        if amount is None:
            self.has_unknown = True
            return
        if cost is not None:
            unit = PRETEND if pretend else USD
        self.amounts[unit] += amount
        if basis == Basis.ESTIMATED:
            self.approximate.add(unit)

    def __str__(self) -> str:
        units = [unit for unit, amount in self.amounts.items() if amount]
        if not units:
            return _("cost unknown") if self.has_unknown else self._part(next(iter(self.amounts), USD))
        parts = " · ".join(self._part(unit) for unit in sorted(units))
        return _("%(known)s + unknown") % {"known": parts} if self.has_unknown else parts

    def _part(self, unit: str) -> str:
        amount, is_approximate = self.amounts[unit], unit in self.approximate
        if unit not in (USD, PRETEND):
            return f"{'≈ ' if is_approximate else ''}{rounded(amount)} {unit}"
        figure = dollars(amount, approximate=is_approximate)
        return _("%(amount)s pretend") % {"amount": figure} if unit == PRETEND else figure


def session_totals(session_ids: Iterable[UUID]) -> defaultdict[UUID, Total]:
    """Of every reply that has ended, on every branch."""
    totals: defaultdict[UUID, Total] = defaultdict(Total)
    charges = rows.values(Charge, ("session_id", "status", *FIGURE_FIELDS), session__in=session_ids)
    for session_id, status, *figures in charges:
        if status != Status.STREAMING:
            totals[session_id].add(*figures)
    return totals
