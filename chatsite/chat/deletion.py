"""Removes chats' text. Their sessions and charges stay."""

import time

from django.db import transaction
from django.db.models import QuerySet

from chatsite.chat.models import Chat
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
