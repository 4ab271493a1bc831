"""What each budget has left, and the running sums that answer that quickly."""

from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from uuid import UUID

from django.db import connection

from chatsite.ledger.models import Budget, Charge, Spend

WARNING_PERCENT = 80


@dataclass(frozen=True, slots=True)
class Spender:
    """Whose budgets a reply counts against."""

    visitor_id: int | None
    address: str
    """Empty for a signed-in user."""
    session_id: UUID | None
    pretend: bool

    @classmethod
    def of(cls, charge: Charge) -> "Spender":
        return cls(charge.visitor_id, charge.address, charge.session_id, charge.pretend)

    def payers(self) -> dict[str, str]:
        """The `Spend.payer` behind each scope."""
        prefix = "pretend:" if self.pretend else ""
        visitor = f"{prefix}visitor:{self.visitor_id}"
        payers = {Budget.Scope.SITE.value: f"{prefix}site", Budget.Scope.VISITOR.value: visitor}
        if self.address:
            payers |= {Budget.Scope.GUEST: visitor, Budget.Scope.ADDRESS: f"{prefix}address:{self.address}"}
        return payers


@dataclass(frozen=True, slots=True)
class Standing:
    budget: Budget
    used: int
    resets_on: date

    @property
    def left(self) -> int:
        return max(0, self.budget.amount - self.used)

    @property
    def is_low(self) -> bool:
        return self.used * 100 >= self.budget.amount * WARNING_PERCENT


def standings(budgets: list[Budget], spender: Spender, today: date) -> list[Standing]:
    """Every budget that applies, the one with the least left first."""
    payers = spender.payers()
    applying = _applying(budgets, spender, {*payers, Budget.Scope.SESSION})
    if not applying:
        return []
    since = min(period_of(budget, today)[0] for budget in applying)
    sums = Spend.objects.filter(payer__in=payers.values(), day__gte=since)
    rows = list(sums.values_list("payer", "day", "counted"))
    if any(budget.scope == Budget.Scope.SESSION for budget in applying):
        charges = Charge.objects.filter(session=spender.session_id, pretend=spender.pretend, day__gte=since)
        rows += [("", day, counted) for day, counted in charges.values_list("day", "counted")]
    found = []
    for budget in applying:
        start, end = period_of(budget, today)
        wanted = payers.get(budget.scope, "")
        used = sum(counted for payer, day, counted in rows if payer == wanted and start <= day < end)
        found.append(Standing(budget, used, end))
    return sorted(found, key=lambda standing: standing.left)


def period_of(budget: Budget, today: date) -> tuple[date, date]:
    """Its first day, and the first day of the next."""
    if budget.period == Budget.Period.DAY:
        return today, today + timedelta(days=1)
    first = today.replace(day=1)
    return first, (first + timedelta(days=31)).replace(day=1)


def add_spend(spender: Spender, day: date, amount: int) -> None:
    if not amount:
        return
    # Sorted, so that two transactions lock these rows in the same order.
    rows = [(payer, day.isoformat(), amount) for payer in sorted(set(spender.payers().values()))]
    table = Spend._meta.db_table
    with connection.cursor() as cursor:
        # The ORM's upsert can replace a value but not add to it.
        cursor.execute(
            f"INSERT INTO {table} (payer, day, counted) VALUES {', '.join(['(%s, %s, %s)'] * len(rows))} "
            f"ON CONFLICT (payer, day) DO UPDATE SET counted = {table}.counted + excluded.counted",
            list(chain.from_iterable(rows)),
        )


def _applying(budgets: list[Budget], spender: Spender, scopes: set[str]) -> list[Budget]:
    own = [each for each in budgets if each.visitor_id and each.visitor_id == spender.visitor_id]
    replaced = {(scope, each.period) for each in own for scope in (Budget.Scope.VISITOR, Budget.Scope.GUEST)}
    defaults = (each for each in budgets if each.visitor_id is None and each.scope in scopes)
    return own + [each for each in defaults if (each.scope, each.period) not in replaced]
