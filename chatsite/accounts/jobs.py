"""Periodic work, and the seconds between runs."""

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.sessions.models import Session
from django.utils import timezone

from chatsite import database
from chatsite.accounts.models import Invitation

_SESSIONS_PER_TRANSACTION = 100


def delete_expired() -> None:
    now = timezone.now()
    sessions = Session.objects.filter(expire_date__lt=now)
    # Short transactions, because every send waits for the same lock.
    while keys := list(sessions.values_list("pk", flat=True)[:_SESSIONS_PER_TRANSACTION]):
        Session.objects.filter(pk__in=keys).delete()
    Invitation.objects.filter(expires_at__lt=now).delete()
    AccessAttempt.objects.filter(attempt_time__lt=now - settings.AXES_COOLOFF_TIME).delete()


async def clean_up() -> None:
    await database.run_aside(delete_expired)


JOBS = [(clean_up, 600.0)]
