"""Keeps today's spending on today when the site's time zone changes."""

from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from chatsite.ledger.budgets import NOTHING, Amounts, Spender, move_spend
from chatsite.ledger.models import Charge, Controls, Status
from chatsite.ledger.policy import current_policy


@transaction.atomic
def follow_time_zone() -> None:
    """A charge that began today, in the old zone or the new, counts on the new zone's date."""
    current_policy(lock=True)
    old_zone = Controls.objects.get().time_zone
    if old_zone == settings.TIME_ZONE:
        return
    now = timezone.localtime()
    midnights = [
        now.astimezone(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0)
        for zone in (old_zone, settings.TIME_ZONE)
        if zone
    ]
    moving = Charge.objects.filter(Q(created_at__gte=min(midnights)) & ~Q(day=now.date()))
    # Every charge is locked before the first sum is, which is the order that a closing reply keeps.
    list(moving.select_for_update().order_by("pk").values_list("pk"))
    for charge in moving.iterator():
        spender, total = Spender.of(charge), Amounts.of(charge)
        held = total if charge.status == Status.STREAMING else NOTHING
        move_spend(total, held, (spender, charge.day), (spender, now.date()))
    moving.update(day=now.date())
    Controls.objects.update(time_zone=settings.TIME_ZONE)
