"""Periodic work, and the seconds between runs."""

from axes.models import AccessAttempt
from django.conf import settings
from django.contrib.sessions.models import Session
from django.utils import timezone

from chatsite import database
from chatsite.accounts.identity import outdated_callers
from chatsite.accounts.models import FormSubmission, Invitation, Visitor
from chatsite.accounts.signals import access_changed

_SESSIONS_PER_TRANSACTION = 100


def delete_expired() -> None:
    now = timezone.now()
    sessions = Session.objects.filter(expire_date__lt=now)
    # Short transactions, because every send waits for the same lock.
    while keys := list(sessions.values_list("pk", flat=True)[:_SESSIONS_PER_TRANSACTION]):
        Session.objects.filter(pk__in=keys).delete()
    Invitation.objects.filter(expires_at__lt=now).delete()
    FormSubmission.objects.filter(expires_at__lt=now).delete()
    AccessAttempt.objects.filter(attempt_time__lt=now - settings.AXES_COOLOFF_TIME).delete()


async def clean_up() -> None:
    await database.run_aside(delete_expired)


async def announce_ended_sign_ins() -> None:
    """No signal brings an expiry, a change made from the terminal, or a sign-out while Redis is down."""
    for visitor_key in {caller.key for caller in await database.run_aside(outdated_callers)}:
        access_changed.send(Visitor, visitor_key=visitor_key)


JOBS = [(clean_up, 600.0), (announce_ended_sign_ins, 3.0)]
