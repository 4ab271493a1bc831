"""What each budget has left, and the running sums that answer that quickly."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from enum import IntEnum, auto
from itertools import chain
from uuid import UUID

from django.db import connection
from django.db.models import BigIntegerField, CharField, F, Sum, Value
from django.db.models.functions import Cast, Concat

from chatsite.accounts.models import Visitor
from chatsite.ledger import rows
from chatsite.ledger.models import Budget, Charge, Spend

WARNING_PERCENT = 80
# How far the worst case behind an allowance may go.
WORST_CASE_MULTIPLE = 5
_SUMS = ("likely", "counted", "likely_held", "held")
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
class Amounts:
    """The two figures of a charge, or of a sum of charges."""

    likely: int = 0
    worst: int = 0

    @classmethod
    def of(cls, charge: Charge) -> "Amounts":
        """A charge from 0.1.0 has no likely figure of its own."""
        likely = next(each for each in (charge.likely, charge.cost, charge.counted) if each is not None)
        return cls(likely, charge.counted)

    def __add__(self, other: "Amounts") -> "Amounts":
        return Amounts(self.likely + other.likely, self.worst + other.worst)

    def __sub__(self, other: "Amounts") -> "Amounts":
        return Amounts(self.likely - other.likely, self.worst - other.worst)


NOTHING = Amounts()


class Obstacle(IntEnum):
    """What keeps a hold out of a budget, from the one that passes soonest."""

    NONE = 0
    RUNNING = auto()
    RESERVED = auto()
    SPENT = auto()
    TOO_LARGE = auto()


@dataclass(frozen=True, slots=True)
class Standing:
    budget: Budget
    total: Amounts
    held: Amounts
    resets_on: date

    @property
    def used(self) -> int:
        return self.total.likely if self.budget.is_allowance else self.total.worst

    @property
    def left(self) -> int:
        return max(0, self.budget.amount - self.used)

    @property
    def reserved(self) -> int:
        """What the worst cases of ended replies add to their likely figures."""
        ended = self.total - self.held
        return ended.worst - ended.likely

    @property
    def is_low(self) -> bool:
        return self.used * 100 >= self.budget.amount * WARNING_PERCENT

    def has_room_for(self, hold: Amounts) -> bool:
        return self._fits(hold, self.total)

    def obstacle_to(self, hold: Amounts) -> Obstacle:
        ended = self.total - self.held
        beside = (self.total, ended, Amounts(ended.likely, ended.likely), NOTHING)
        fitting = (Obstacle(number) for number, each in enumerate(beside) if self._fits(hold, each))
        return next(fitting, Obstacle.TOO_LARGE)

    def _fits(self, hold: Amounts, beside: Amounts) -> bool:
        both, amount = beside + hold, self.budget.amount
        if not hold.worst:
            return True
        if self.budget.is_allowance:
            return both.likely <= amount and both.worst <= WORST_CASE_MULTIPLE * amount
        return both.worst <= amount


def standings(budgets: list[Budget], spender: Spender, today: date) -> list[Standing]:
    """Every budget that applies, the one with the least left first."""
    payers = spender.payers()
    applying = _applying(budgets, spender, payers)
    if not applying:
        return []
    since = min(period_of(budget, today)[0] for budget in applying)
    wanted = {payers[budget.scope] for budget in applying}
    sums = rows.values(Spend, ("payer", "day", *_SUMS), payer__in=wanted, day__gte=since)
    found = []
    for budget in applying:
        start, end = period_of(budget, today)
        own = [row for payer, day, *row in sums if payer == payers[budget.scope] and start <= day < end]
        likely, worst, likely_held, held = map(sum, zip((0, 0, 0, 0), *own, strict=True))
        found.append(Standing(budget, Amounts(likely, worst), Amounts(likely_held, held), end))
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
    ended = F("likely") - F("likely_held") if budget.is_allowance else F("counted") - F("held")
    spent = Sum(ended, output_field=BigIntegerField())
    sums = days.values("payer").annotate(spent=spent).filter(spent__gte=max(least, 1))
    return {
        payer: amount or 0 for payer, amount in sums.order_by("-spent").values_list("payer", "spent")[:limit]
    }


def reserved_on_site(since: date, *, pretend: bool) -> int:
    """What caps count for ended replies beyond their likely figures."""
    days = Spend.objects.filter(payer=f"{_prefix(pretend)}site", day__gte=since)
    return sum(worst - held - (likely - part) for likely, worst, part, held in days.values_list(*_SUMS))


def add_spend(spender: Spender, day: date, total: Amounts, held: Amounts = NOTHING) -> None:
    """`held` is the change in the part that running replies hold."""
    changes = (total.likely, total.worst, held.likely, held.worst)
    if not any(changes):
        return
    # The site's row is first, so transactions queue on it and cannot deadlock on the others.
    values = [(payer, day.isoformat(), *changes) for payer in dict.fromkeys(spender.payers().values())]
    marks = ", ".join(["(%s, %s, %s, %s, %s, %s)"] * len(values))
    additions = ", ".join(f"{name} = ledger_spend.{name} + excluded.{name}" for name in _SUMS)
    with connection.cursor() as cursor:
        # The ORM's upsert can replace a value but not add to it.
        cursor.execute(
            f"INSERT INTO ledger_spend (payer, day, {', '.join(_SUMS)}) VALUES {marks} "
            f"ON CONFLICT (payer, day) DO UPDATE SET {additions}",
            list(chain.from_iterable(values)),
        )


def move_spend(total: Amounts, held: Amounts, old: tuple[Spender, date], new: tuple[Spender, date]) -> None:
    add_spend(*old, NOTHING - total, NOTHING - held)
    add_spend(*new, total, held)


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
