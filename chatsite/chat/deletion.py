"""Removes chats' text. Their sessions and charges stay."""

import time
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from chatsite.chat.models import Chat
from chatsite.config import Access
from chatsite.ledger.models import Charge, Interruption
from chatsite.ledger.policy import current_policy
from chatsite.ledger.stops import request_stop

_CHATS_PER_TRANSACTION = 50


def delete_chats(chats: QuerySet[Chat]) -> int:
    deleted, seconds_taken = 0, 0.0
    # Every send waits for the same lock, so it is held briefly and then left free for as long.
    while ids := list(chats.order_by().values_list("pk", flat=True)[:_CHATS_PER_TRANSACTION]):
        time.sleep(seconds_taken)
        with transaction.atomic():
            current_policy(lock=True)
            locked_at = time.monotonic()
            charges = Charge.objects.filter(session__in=ids)
            request_stop(charges, Interruption.DELETED)
            charges.exclude(detail="").update(detail="")
            Chat.objects.filter(pk__in=ids).delete()
        deleted, seconds_taken = deleted + len(ids), time.monotonic() - locked_at
    return deleted


def delete_expired_chats() -> None:
    """Those that have been idle for longer than the site keeps them."""
    config = settings.CHATSITE
    if config.access is Access.LOCAL:
        return
    expiring = Chat.objects.filter(is_local=False)
    of_accounts = expiring.filter(visitor__key__startswith="user:")
    of_guests = expiring.exclude(visitor__key__startswith="user:")
    for chats, days in (
        (of_guests, config.guest_retention_days),
        (of_accounts, config.account_retention_days),
    ):
        if days:
            delete_chats(chats.filter(updated_at__lt=timezone.now() - timedelta(days=min(days, 36_500))))
