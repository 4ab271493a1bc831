"""What each budget has left, and the running sums that answer that quickly."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain
from uuid import UUID

from django.db import connection
from django.db.models import BigIntegerField, CharField, F, Sum, Value
from django.db.models.functions import Cast, Concat

from chatsite.accounts.models import Visitor
from chatsite.ledger import rows
from chatsite.ledger.models import Budget, Charge, Spend

WARNING_PERCENT = 80
_ROWS_PER_DELETE = 500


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
        prefix = _prefix(self.pretend)
        visitor = f"{prefix}visitor:{self.visitor_id}"
        payers = {Budget.Scope.SITE.value: f"{prefix}site", Budget.Scope.VISITOR.value: visitor}
        if self.address:
            payers |= {Budget.Scope.GUEST: visitor, Budget.Scope.ADDRESS: f"{prefix}address:{self.address}"}
        if self.session_id:
            payers[Budget.Scope.SESSION] = f"{prefix}session:{self.session_id.hex}"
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
    applying = _applying(budgets, spender, payers)
    if not applying:
        return []
    since = min(period_of(budget, today)[0] for budget in applying)
    wanted = {payers[budget.scope] for budget in applying}
    sums = rows.values(Spend, ("payer", "day", "counted"), payer__in=wanted, day__gte=since)
    found = []
    for budget in applying:
        start, end = period_of(budget, today)
        own = payers[budget.scope]
        used = sum(counted for payer, day, counted in sums if payer == own and start <= day < end)
        found.append(Standing(budget, used, end))
    return sorted(found, key=lambda standing: standing.left)


def period_of(budget: Budget, today: date) -> tuple[date, date]:
    """Its first day, and the first day of the next."""
    if budget.period == Budget.Period.DAY:
        return today, today + timedelta(days=1)
    first = today.replace(day=1)
    return first, (first + timedelta(days=31)).replace(day=1)


def heavy_payers(
    budget: Budget,
    today: date,
    *,
    pretend: bool,
    least: int,
    among: Collection[str] | None = None,
    limit: int | None = None,
) -> dict[str, int]:
    """What ended replies count for each payer under a budget who has reached `least`, the heaviest first."""
    start, end = period_of(budget, today)
    days = Spend.objects.filter(day__gte=start, day__lt=end)
    if budget.scope == Budget.Scope.SITE or budget.visitor_id:
        days = days.filter(payer=Spender(budget.visitor_id, "", None, pretend).payers()[budget.scope])
    else:
        kind = Budget.Scope.VISITOR if budget.scope == Budget.Scope.GUEST else budget.scope
        days = days.filter(payer__startswith=f"{_prefix(pretend)}{kind}:")
        days = days if among is None else days.filter(payer__in=among)
        days = days.exclude(payer__in=_exempt_payers(budget, pretend))
    # Left to itself, Django takes the difference for a 32-bit number and drops larger comparisons.
    spent = Sum(F("counted") - F("held"), output_field=BigIntegerField())
    sums = days.values("payer").annotate(spent=spent).filter(spent__gte=max(least, 1))
    return {
        payer: amount or 0 for payer, amount in sums.order_by("-spent").values_list("payer", "spent")[:limit]
    }


def add_spend(spender: Spender, day: date, amount: int, *, held: int = 0) -> None:
    """`held` is the change in the part that running replies hold."""
    if not (amount or held):
        return
    # The site's row is first, so transactions queue on it and cannot deadlock on the others.
    values = [(payer, day.isoformat(), amount, held) for payer in dict.fromkeys(spender.payers().values())]
    table, marks = Spend._meta.db_table, ", ".join(["(%s, %s, %s, %s)"] * len(values))
    with connection.cursor() as cursor:
        # The ORM's upsert can replace a value but not add to it.
        cursor.execute(
            f"INSERT INTO {table} (payer, day, counted, held) VALUES {marks} ON CONFLICT (payer, day) "
            f"DO UPDATE SET counted = {table}.counted + excluded.counted, "
            f"held = {table}.held + excluded.held",
            list(chain.from_iterable(values)),
        )


def forget_some_spend(before: date) -> bool:
    """Deletes few enough old sums not to hold up a send. Returns whether there were any."""
    old = list(Spend.objects.filter(day__lt=before).values_list("pk", flat=True)[:_ROWS_PER_DELETE])
    return bool(old and Spend.objects.filter(pk__in=old).delete())


def _prefix(pretend: bool) -> str:
    return "pretend:" if pretend else ""


def _exempt_payers(budget: Budget, pretend: bool) -> Iterable[str]:
    """Visitors with a budget of their own, and users where the budget is for guests."""
    if budget.scope not in (Budget.Scope.VISITOR, Budget.Scope.GUEST):
        return ()
    exempt = Visitor.objects.filter(pk__in=Budget.objects.filter(period=budget.period).values("visitor"))
    if budget.scope == Budget.Scope.GUEST:
        exempt |= Visitor.objects.filter(user__isnull=False)
    payer = Concat(Value(f"{_prefix(pretend)}visitor:"), Cast("pk", CharField()))
    return exempt.annotate(payer=payer).values_list("payer", flat=True)


def _applying(budgets: list[Budget], spender: Spender, scopes: Collection[str]) -> list[Budget]:
    own = [each for each in budgets if each.visitor_id and each.visitor_id == spender.visitor_id]
    replaced = {(scope, each.period) for each in own for scope in (Budget.Scope.VISITOR, Budget.Scope.GUEST)}
    defaults = (each for each in budgets if each.visitor_id is None and each.scope in scopes)
    return own + [each for each in defaults if (each.scope, each.period) not in replaced]
