"""Stops replies from outside the process that runs them."""

from django.db import transaction
from django.db.models import QuerySet

from chatsite.ledger.models import Charge, Interruption, Status
from chatsite.ledger.signals import stop_requested


def request_stop(charges: QuerySet[Charge], reason: Interruption) -> int:
    """The signal acts at once. The stored request is read within a second, so it works without Redis."""
    running = list(charges.filter(status=Status.STREAMING).values_list("id", flat=True))
    if running:
        Charge.objects.filter(pk__in=running).update(stop_request=reason)
        transaction.on_commit(lambda: stop_requested.send(Charge, charge_ids=running, reason=reason))
    return len(running)
