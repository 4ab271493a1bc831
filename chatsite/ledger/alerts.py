"""Tells the operator of budgets that are nearly or wholly spent: in the admin, and once by email."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from chatsite.ledger.budgets import (
    WARNING_PERCENT,
    Spender,
    Standing,
    heavy_payers,
    period_of,
    reserved_on_site,
)
from chatsite.ledger.models import Budget, BudgetAlert
from chatsite.ledger.policy import current_policy
from chatsite.money import dollars
from chatsite.time_zone import zone_label

logger = logging.getLogger(__name__)

_EMAIL_RETRY = timedelta(minutes=5)
# Marks a refusal by a budget that is far from spent, whose alert must not stand in for the later ones.
_EARLY = " early"
_PAYER_NAMES = {
    Budget.Scope.VISITOR.value: ("visitor has", "visitors have"),
    Budget.Scope.GUEST: ("guest has", "guests have"),
    Budget.Scope.ADDRESS: ("address has", "addresses have"),
    Budget.Scope.SESSION: ("chat session has", "chat sessions have"),
}


@dataclass(frozen=True, slots=True)
class BudgetWarning:
    """`str()` of it is a sentence for the operator."""

    budget: Budget
    """Has no `pk` if it comes from the environment or is a default for guests."""
    pretend: bool
    used: int
    """By the heaviest payer, without the holds of running replies."""
    payers: int
    """How many have passed the warning level."""
    has_refused: bool
    reserved: int
    """The part of a site-wide cap's `used` that is only the worst case of ended replies."""
    resets_on: date

    @property
    def is_spent(self) -> bool:
        return self.has_refused or self.used >= self.budget.amount

    @property
    def percent(self) -> int:
        """The level reached."""
        return 100 if self.is_spent else WARNING_PERCENT

    def __str__(self) -> str:
        budget = self.budget
        facts = [self._use()] if self.payers else []
        if self.has_refused and self.used < budget.amount:
            facts.append("a message was refused because it could cost more than was left")
        if self.reserved:
            facts.append(f"{dollars(self.reserved)} of it is only reserved, for replies that were cut short")
        kind = "Pretend budget" if self.pretend else "Budget"
        resets = f"{self.resets_on:%B} {self.resets_on.day} at 00:00, {zone_label()} time"
        return f"{kind} of {budget}: {', and '.join(facts)}. It resets on {resets}."

    def _use(self) -> str:
        share = f"{dollars(self.used)} ({self.used * 100 // max(self.budget.amount, 1)}%)"
        if self.budget.scope == Budget.Scope.SITE or self.budget.visitor_id:
            return f"{share} is used"
        one, many = _PAYER_NAMES[self.budget.scope]
        if self.payers == 1:
            return f"1 {one} used {share}"
        return f"{self.payers:,} {many} used {WARNING_PERCENT}% or more, up to {share}"


def budget_warnings() -> list[BudgetWarning]:
    """Every budget that is past its warning level or has refused a message this period, the worst first."""
    today = timezone.localdate()
    refusing = {
        (each.key.removesuffix(_EARLY), each.starts_on) for each in _alerts(today) if each.has_refused
    }
    warnings = [
        _warning(budget, pretend, today, has_refused=_identity(budget, pretend, today) in refusing)
        for budget in current_policy().budgets
        for pretend in (False, True)
    ]
    return sorted(
        filter(None, warnings),
        key=lambda each: (each.pretend, each.budget.scope != Budget.Scope.SITE, -each.percent),
    )


def raise_alerts(spenders: Collection[Spender], refusals: Iterable[tuple[Standing, bool]]) -> None:
    """Records the levels that these spenders have taken budgets to."""
    today, budgets = timezone.localdate(), current_policy().budgets
    if not budgets:
        return
    refused = {_identity(each.budget, pretend, today) for each, pretend in refusals if each.resets_on > today}
    reached = {(each.key, each.starts_on): each.percent for each in _alerts(today).order_by("percent")}
    for budget in budgets:
        for pretend in (False, True):
            identity = _identity(budget, pretend, today)
            payers, has_refused = _payers(budget, pretend, spenders), identity in refused
            if (payers or has_refused) and reached.get(identity) != 100:
                warning = _warning(budget, pretend, today, has_refused=has_refused, among=payers)
                if warning and warning.percent > reached.get(identity, 0):
                    _record(warning, identity[0] + ("" if warning.payers else _EARLY), identity[1])


def rearm_alerts() -> None:
    """After a correction has given budgets room again, so that they can warn once more."""
    today = timezone.localdate()
    still_high = {
        (*_identity(budget, pretend, today), percent)
        for budget in current_policy().budgets
        for pretend in (False, True)
        if (warning := _warning(budget, pretend, today, has_refused=False))
        for percent in (WARNING_PERCENT, warning.percent)
    }
    outdated = [
        each.pk for each in _alerts(today) if (each.key, each.starts_on, each.percent) not in still_high
    ]
    BudgetAlert.objects.filter(pk__in=outdated).delete()


def send_emails() -> None:
    now = timezone.now()
    for alert in BudgetAlert.objects.filter(email_at__lte=now).order_by("pk"):
        row = BudgetAlert.objects.filter(pk=alert.pk)
        # Only one worker wins this update, and a failed send comes round again.
        if row.filter(email_at=alert.email_at).update(email_at=now + _EMAIL_RETRY):
            try:
                _send(alert)
            except OSError as error:
                logger.error("Could not email a budget alert, and will try again: %s", error)
                return
            row.update(email_at=None)


def _alerts(today: date) -> QuerySet[BudgetAlert]:
    return BudgetAlert.objects.filter(starts_on__in=(today, today.replace(day=1)))


def _identity(budget: Budget, pretend: bool, today: date) -> tuple[str, date]:
    key = f"{budget.scope} {budget.visitor_id} {budget.period} {budget.amount} {pretend}"
    return key, period_of(budget, today)[0]


def _payers(budget: Budget, pretend: bool, spenders: Iterable[Spender]) -> set[str]:
    return {
        payer
        for each in spenders
        if each.pretend == pretend
        and budget.visitor_id in (None, each.visitor_id)
        and (payer := each.payers().get(budget.scope))
    }


def _warning(
    budget: Budget, pretend: bool, today: date, *, has_refused: bool, among: Collection[str] | None = None
) -> BudgetWarning | None:
    least = -(-budget.amount * WARNING_PERCENT // 100)
    heavy = heavy_payers(budget, today, pretend=pretend, least=least, among=among)
    if not (heavy or has_refused):
        return None
    used, (start, end) = max(heavy.values(), default=0), period_of(budget, today)
    is_site_cap = budget.scope == Budget.Scope.SITE and not budget.is_allowance
    reserved = reserved_on_site(start, pretend=pretend) if is_site_cap else 0
    return BudgetWarning(budget, pretend, used, len(heavy), has_refused, reserved, end)


def _record(warning: BudgetWarning, key: str, starts_on: date) -> None:
    email_at = timezone.now() if settings.CHATSITE.email else None
    defaults = {"text": str(warning), "has_refused": warning.has_refused, "email_at": email_at}
    if BudgetAlert.objects.get_or_create(defaults, key=key, starts_on=starts_on, percent=warning.percent)[1]:
        logger.warning("%s", warning)


def _send(alert: BudgetAlert) -> None:
    operators = User.objects.filter(is_active=True, is_superuser=True).exclude(email="")
    subject = "A budget has run out" if alert.percent == 100 else f"A budget is {alert.percent}% used"
    link = f"{settings.CHATSITE.public_url or ''}{reverse('admin:ledger_budget_changelist')}"
    addresses = list(operators.values_list("email", flat=True))
    send_mail(f"[chatsite] {subject}", f"{alert.text}\n\nBudgets: {link}\n", None, addresses)
