"""The models, prices and budgets in force, read again only when one of them has changed."""

from dataclasses import dataclass
from uuid import uuid4

from django.conf import settings

from chatsite import rows
from chatsite.catalog.offers import Offer, load_offers
from chatsite.catalog.rates import Rates
from chatsite.config import Access
from chatsite.ledger.appraisal import with_margin
from chatsite.ledger.models import Budget, Controls
from chatsite.money import parse_amount

GUEST_SITE_BUDGETS = {
    Budget.Scope.SITE: parse_amount("5"),
    Budget.Scope.ADDRESS: parse_amount("0.50"),
    Budget.Scope.GUEST: parse_amount("0.10"),
}


@dataclass(frozen=True)
class Terms:
    revision: str
    is_paused: bool
    offers: list[Offer]
    budgets: list[Budget]
    fallback: Rates

    def offer(self, model_id: int | None) -> Offer | None:
        """That model if it can answer now; with no id, the default."""
        ready = (offer for offer in self.offers if offer.preparation is None)
        return next((offer for offer in ready if model_id in (None, offer.id)), None)

    def rates_to_hold(self, offer: Offer) -> Rates:
        return with_margin(offer.rates) if offer.rates else self.fallback


_cached: Terms | None = None


def current_terms(*, lock: bool = False) -> Terms:
    """With `lock`, no other transaction can hold money until this one ends."""
    global _cached
    while (controls := rows.first(Controls, lock=lock, id=1)) is None:
        note_change()
    terms = _cached
    if terms is None or not controls.revision or terms.revision != controls.revision:
        fallback = Rates("fallback", controls.fallback_input, controls.fallback_output)
        terms = _cached = Terms(controls.revision, controls.is_paused, load_offers(), _budgets(), fallback)
    return terms


def note_change(**_: object) -> None:
    """Saving or deleting a row calls this; `QuerySet.update` does not."""
    revision = uuid4().hex
    if not Controls.objects.update(revision=revision):
        Controls.objects.bulk_create([Controls(pk=1, revision=revision)], ignore_conflicts=True)


def _budgets() -> list[Budget]:
    budgets = list(Budget.objects.all())
    if settings.CHATSITE.daily_budget is not None:
        budgets.append(Budget(scope=Budget.Scope.SITE, amount=settings.CHATSITE.daily_budget))
    if settings.CHATSITE.access is Access.GUESTS:
        chosen = {each.scope for each in budgets if each.period == Budget.Period.DAY}
        budgets += [
            Budget(scope=scope, amount=amount)
            for scope, amount in GUEST_SITE_BUDGETS.items()
            if scope not in chosen
        ]
    return budgets
