"""The models, prices and budgets in force, read again only when one of them has changed."""

from dataclasses import dataclass
from uuid import NAMESPACE_OID, UUID, uuid4, uuid5

from django.conf import settings
from django.utils import timezone

from chatsite.catalog.available import AvailableModel, available_models
from chatsite.catalog.rates import Rates
from chatsite.config import Access
from chatsite.ledger import rows
from chatsite.ledger.models import Budget, Controls
from chatsite.money import parse_amount

GUEST_SITE_BUDGETS = {
    Budget.Scope.SITE: parse_amount("5"),
    Budget.Scope.ADDRESS: parse_amount("0.50"),
    Budget.Scope.GUEST: parse_amount("0.10"),
}


@dataclass(frozen=True)
class SpendingPolicy:
    revision: str
    is_paused: bool
    models: list[AvailableModel]
    budgets: list[Budget]
    fallback: Rates

    def model(self, model_id: int | None) -> AvailableModel | None:
        """That model if it can answer now; with no id, the default."""
        ready = (model for model in self.models if model.preparation is None)
        return next((model for model in ready if model_id in (None, model.id)), None)


_cached: SpendingPolicy | None = None


def current_policy(*, lock: bool = False) -> SpendingPolicy:
    """With `lock`, no other transaction can hold money until this one ends."""
    global _cached
    while (controls := rows.first(Controls, lock=lock, id=1)) is None:
        note_change()
    policy = _cached
    if policy is None or not controls.revision or policy.revision != controls.revision:
        fallback = Rates("fallback", controls.fallback_input, controls.fallback_output)
        policy = _cached = SpendingPolicy(
            controls.revision, controls.is_paused, available_models(), _budgets(), fallback
        )
    return policy


def policy_stamp() -> UUID:
    """Changes with the policy, and at midnight, when budgets start afresh."""
    return uuid5(NAMESPACE_OID, f"{current_policy().revision} {timezone.localdate()}")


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
