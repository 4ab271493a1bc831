"""A choice of replies. Every page and export reads through one, which is why they agree."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any, TypeVar

from django.db.models import Count, Exists, Model, OuterRef, Q, QuerySet, Sum

from chatsite.console.dates import DAY, DateRange, next_month
from chatsite.console.models import INTERRUPTED, DayTotal, Entry, Kind, PeriodRollup, SessionPart
from chatsite.console.rollups.kinds import ReplyKind, ReportedModel, load_kinds
from chatsite.console.search import SearchMatches
from chatsite.console.stats import Currency, ReplyStats, grouped
from chatsite.ledger.models import Basis, Charge, Lookup, Status

Row = TypeVar("Row", bound=Model)
Banded = TypeVar("Banded", bound=PeriodRollup)

ENDINGS = {each.value: (each,) for each in Status} | {"interrupted": INTERRUPTED}
BASES = {"firm": (Basis.REPORTED, Basis.SETTLED, Basis.COMPUTED)} | {each.value: (each,) for each in Basis}
STUCK_AFTER_ATTEMPTS = 10
LOOKUPS = {
    "pending": [Q(lookup=Lookup.PENDING)],
    "stuck": [Q(lookup=Lookup.GAVE_UP), Q(lookup=Lookup.PENDING, lookup_attempts__gte=STUCK_AFTER_ATTEMPTS)],
}
_SUMS = (Sum("amount"), Sum("input_tokens"), Sum("output_tokens"))


@dataclass(frozen=True)
class LedgerContents:
    """What the ledger holds, whatever is selected."""

    kinds: dict[int, ReplyKind]
    currencies: list[Currency]
    """The one to show by default comes first."""

    @classmethod
    def load(cls) -> "LedgerContents":
        totals = DayTotal.objects.filter(kind=OuterRef("pk"))
        kinds = load_kinds(Kind.objects.filter(Exists(totals)))
        costly = Kind.objects.filter(Exists(totals.filter(amount__gt=0)))
        paid = {Currency(*row) for row in costly.values_list("source__pretend", "source__unit")}
        currencies = {kind.currency for kind in kinds.values()} or {Currency()}
        order = sorted(
            currencies,
            key=lambda currency: (currency.pretend, currency not in paid, not currency.is_dollars, currency),
        )
        return cls(kinds, order)

    @cached_property
    def providers(self) -> list[str]:
        return sorted({kind.provider_label for kind in self.kinds.values()})

    def model_at(self, provider_id: int | None, provider_name: str, model: str) -> ReportedModel:
        """Of a charge or a model on offer, which the totals may not have met yet."""
        namesakes = self._kinds_by_model.get(model, [])
        for kind in namesakes:
            if kind.provider_id == (provider_id or 0) and (provider_id or kind.provider == provider_name):
                return kind.reported_model
        return ReportedModel(model, provider_name if namesakes else "")

    @cached_property
    def _kinds_by_model(self) -> dict[str, list[ReplyKind]]:
        found = defaultdict(list)
        for kind in {kind.source: kind for kind in self.kinds.values()}.values():
            found[kind.model].append(kind)
        return found


@dataclass(frozen=True)
class Selection:
    contents: LedgerContents
    currency: Currency = field(default_factory=Currency)
    in_every_currency: bool = False
    """Only for exports, which keep the currencies apart row by row."""
    days: DateRange = field(default_factory=DateRange)
    provider: str = ""
    model: str = ""
    ending: str = ""
    basis: str = ""
    cause: str = ""
    lookup: str = ""
    visitors: list[int] | None = None
    matches: SearchMatches | None = None

    def but(self, **changes: Any) -> "Selection":
        return replace(self, **changes)

    @cached_property
    def kinds(self) -> dict[int, ReplyKind]:
        return {number: kind for number, kind in self.contents.kinds.items() if self._includes(kind)}

    @cached_property
    def sources(self) -> dict[int, ReplyKind]:
        """Each with one of its kinds, for the provider, model and unit that they share."""
        return {kind.source: kind for kind in self.kinds.values()}

    @property
    def is_of_few_sessions(self) -> bool:
        return self.visitors is not None or self.matches is not None

    @cached_property
    def by_kind(self) -> dict[ReplyKind, ReplyStats]:
        if self.lookup:
            return dict(self.stats_by(self.entries()))
        return dict(self.stats_by(self.parts() if self.is_of_few_sessions else self.day_totals()))

    @cached_property
    def total(self) -> ReplyStats:
        return ReplyStats.sum(self.by_kind.values())

    def by(self, attribute: str) -> defaultdict[Any, ReplyStats]:
        return grouped((getattr(kind, attribute), stats) for kind, stats in self.by_kind.items())

    def other_currencies(self) -> list[tuple[Currency, ReplyStats]]:
        """What the same filters find in the money that this selection leaves out."""
        if self.in_every_currency or self.contents.currencies == [self.currency]:
            return []
        kinds = self.but(in_every_currency=True).by_kind.items()
        return sorted(
            grouped((kind.currency, each) for kind, each in kinds if kind.id not in self.kinds).items()
        )

    def stats_by(self, rows: QuerySet[Any], *groups: str) -> Iterator[tuple[Any, ...]]:
        """(*groups, kind, stats) for rows that have a kind."""
        replies = Count("*") if rows.model is Entry else Sum("replies")
        sums = rows.values_list(*groups, "kind").annotate(count=replies).annotate(*_SUMS)
        for *group, number, count, amount, input_tokens, output_tokens in sums:
            kind = self.contents.kinds[number]
            yield *group, kind, kind.stats(count, amount, input_tokens, output_tokens)

    def day_totals(self) -> QuerySet[DayTotal]:
        """Knows nothing of visitors, searches and lookups."""
        return DayTotal.objects.filter(kind__in=self.kinds, **self.days.on_days())

    def parts(self) -> QuerySet[SessionPart]:
        """Knows nothing of lookups."""
        return self._of_people(SessionPart.objects.filter(kind__in=self.kinds, **self.days.on_days()))

    def entries(self, *, in_time_order: bool = True) -> QuerySet[Entry]:
        """The order decides how the days are stated, and so which index is read."""
        days = self.days.on_times() if in_time_order else self.days.on_days()
        entries = Entry.objects.filter(kind__in=self.kinds, **days)
        if self.visitors is not None:
            entries = entries.filter(visitor__in=self.visitors)
        if self.matches is not None:
            entries = entries.filter(pk__in=self._of_people(Charge.objects.all()).values("pk"))
        return entries.filter(pk__in=charges_with_lookup(self.lookup)) if self.lookup else entries

    def charges(self) -> QuerySet[Charge]:
        """Straight from the ledger, without the totals' help."""
        charges = self._of_people(Charge.objects.filter(**self.days.on_times()))
        exact = {"model_name": self.model, "cause": self.cause}
        charges = charges.filter(**{name: value for name, value in exact.items() if value})
        if self.provider:
            known_as = {
                (kind.provider_id, kind.provider)
                for kind in self.contents.kinds.values()
                if self._is_at_provider(kind)
            }
            charges = charges.filter(
                reduce(or_, (Q(provider=pk or None, provider_name=name) for pk, name in known_as))
            )
        if not self.in_every_currency:
            in_unit = (
                Q(cost__isnull=False)
                if self.currency.is_dollars
                else Q(cost=None, provider_unit=self.currency.unit)
            )
            charges = charges.filter(
                in_unit | Q(cost=None, provider_cost=None), pretend=self.currency.pretend
            )
        if self.ending:
            charges = charges.filter(status__in=ENDINGS[self.ending])
        if self.basis:
            charges = charges.filter(basis__in=BASES[self.basis]).exclude(status=Status.STREAMING)
        return charges.filter(pk__in=charges_with_lookup(self.lookup)) if self.lookup else charges

    def periods(self, table: type[Banded], *, daily: bool = False) -> QuerySet[Banded]:
        """Rows that cover the days once: whole months where they fit. Knows only days, currency and model."""
        first, last = self.days
        months = DateRange(first and next_month(first - DAY), last and (last + DAY).replace(day=1) - DAY)
        if daily or (months.first and months.last and months.first > months.last):
            cover = _span(False, self.days)
        else:
            cover = _span(True, months)
            if first and months.first:
                cover |= _span(False, DateRange(first, months.first - DAY))
            if last and months.last:
                cover |= _span(False, DateRange(months.last + DAY, last))
        return table._default_manager.filter(cover, source__in=self.sources)

    def _of_people(self, rows: QuerySet[Row]) -> QuerySet[Row]:
        if self.visitors is not None:
            rows = rows.filter(visitor__in=self.visitors)
        if self.matches is not None:
            rows = rows.filter(Q(session__in=self.matches.sessions) | Q(visitor__in=self.matches.visitors))
        return rows

    def _is_at_provider(self, kind: ReplyKind) -> bool:
        """A name that charges were made under still finds them, unless it is now a provider's label."""
        return self.provider == (
            kind.provider_label if self.provider in self.contents.providers else kind.provider
        )

    def _includes(self, kind: ReplyKind) -> bool:
        is_in_currency = kind.pretend == self.currency.pretend and kind.unit in (self.currency.unit, "")
        return (
            (self.in_every_currency or is_in_currency)
            and (not self.provider or self._is_at_provider(kind))
            and self.model in ("", kind.model)
            and self.cause in ("", kind.cause)
            and (not self.ending or kind.status in ENDINGS[self.ending])
            and (not self.basis or kind.basis in BASES[self.basis])
        )


def charges_with_lookup(state: str) -> QuerySet[Charge, Any]:
    """A union, since each of its halves has an index of its own."""
    first, *others = (Charge.objects.filter(condition).values("pk") for condition in LOOKUPS[state])
    return first.union(*others, all=True)


def _span(is_month: bool, days: DateRange) -> Q:
    # Django writes `is_month=False` as `NOT is_month`, which SQLite cannot look up in an index.
    return Q(is_month__in=[is_month], **days.on_days())
