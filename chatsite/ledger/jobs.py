"""Periodic work, and the seconds between runs."""

import asyncio
import time
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from chatsite import database
from chatsite.ledger import alerts, backlog, learning, pending
from chatsite.ledger.budgets import forget_some_spend
from chatsite.ledger.models import BudgetAlert
from chatsite.ledger.policy import current_policy
from chatsite.ledger.reconciliation import settle_due

# Long enough for a send that waits on SQLite's lock to get it.
_BREATH_SECONDS = 0.1
_LEISURELY_SECONDS = 2.0
_LONGEST_PERIOD = timedelta(days=32)


class Pricing:
    """Learns from new replies and prices the charges that wait. Hurries only for a first fit or price."""

    def __init__(self) -> None:
        self._revision: str | None = None
        self._next_look = 0.0

    async def keep_up(self) -> None:
        is_urgent = pending.models_priced.take() or pending.models_to_fit
        if not is_urgent and time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _LEISURELY_SECONDS
        # A pass that fails leaves no revision behind, so the next one looks at everything.
        seen, self._revision = self._revision, None
        awaited = set(pending.models_awaited.take())
        if used := {*pending.models_to_fit.take(), *pending.models_used.take()}:
            await database.run_aside(learning.learn, used)
        revision = (await database.run_aside(current_policy)).revision
        if revision != seen:
            await database.run_aside(learning.refit_available_models)
        if revision != seen or awaited:
            while await database.run_aside(backlog.price_some, awaited if revision == seen else None):
                await asyncio.sleep(_BREATH_SECONDS)
        self._revision = revision


async def raise_alerts() -> None:
    if pending.spenders or pending.refusals:
        await database.run_aside(alerts.raise_alerts, set(pending.spenders.take()), pending.refusals.take())


async def send_emails() -> None:
    if settings.CHATSITE.email:
        await database.run_aside(alerts.send_emails)


async def forget_the_old() -> None:
    await database.run_aside(learning.forget_old_windows)
    before = timezone.localdate() - _LONGEST_PERIOD
    await database.run_aside(BudgetAlert.objects.filter(starts_on__lt=before).delete)
    while await database.run_aside(forget_some_spend, before):
        await asyncio.sleep(_BREATH_SECONDS)


JOBS = [
    (Pricing().keep_up, 0.25),
    (settle_due, 1.0),
    (raise_alerts, 2.0),
    (send_emails, 3.0),
    (forget_the_old, 3600.0),
]
