"""Removes chats' text. Their sessions and charges stay."""

from django.db import transaction
from django.db.models import QuerySet

from chatsite.chat.models import Chat
from chatsite.ledger.models import Charge, Interruption
from chatsite.ledger.policy import current_policy
from chatsite.ledger.stops import request_stop

_CHATS_PER_TRANSACTION = 200


def delete_chats(chats: QuerySet[Chat]) -> int:
    deleted = 0
    # Short transactions, because every send waits for the same lock.
    while ids := list(chats.order_by().values_list("pk", flat=True)[:_CHATS_PER_TRANSACTION]):
        with transaction.atomic():
            current_policy(lock=True)
            charges = Charge.objects.filter(session__in=ids)
            request_stop(charges, Interruption.DELETED)
            charges.exclude(detail="").update(detail="")
            Chat.objects.filter(pk__in=ids).delete()
        deleted += len(ids)
    return deleted
