"""The replies that are streaming now, on any worker."""

from dataclasses import dataclass

from django.utils import timezone

from chatsite.ledger.appraisal import cost_so_far
from chatsite.ledger.models import Basis, Charge, Status
from chatsite.ledger.totals import Total

MOST_SHOWN = 100


@dataclass(frozen=True)
class LiveReply:
    charge: Charge
    seconds: int
    cost: Total


@dataclass(frozen=True)
class LiveSummary:
    count: int
    oldest: list[LiveReply]
    cost: Total
    """Of those in `oldest`."""


def live_replies() -> LiveSummary:
    # Sorted here, since ORDER BY would make SQLite walk the whole table.
    ids = sorted(Charge.objects.filter(status=Status.STREAMING).values_list("pk", flat=True))
    now, overall, replies = timezone.now(), Total(), []
    for charge in (
        Charge.objects.filter(pk__in=ids[:MOST_SHOWN]).select_related("visitor__user").order_by("pk")
    ):
        own = Total()
        for total in (own, overall):
            total.add(cost_so_far(charge, charge.delivered_tokens), None, "", Basis.ESTIMATED, charge.pretend)
        replies.append(LiveReply(charge, int((now - charge.created_at).total_seconds()), own))
    return LiveSummary(len(ids), replies, overall)
