"""Deletes chats that have been idle for longer than the site keeps them."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from chatsite.chat.deletion import delete_chats
from chatsite.chat.models import Chat
from chatsite.config import Access


def delete_expired_chats() -> None:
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
