from typing import Any

from django.apps import AppConfig

from chatsite.accounts.signals import guest_signed_in
from chatsite.metering.signals import charge_orphaned


class ChatConfig(AppConfig):
    name = "chatsite.chat"

    def ready(self) -> None:
        from chatsite.chat.answers import store_status

        guest_signed_in.connect(_move_guests_chats)
        charge_orphaned.connect(store_status)


def _move_guests_chats(guest: Any, visitor: Any, **_: object) -> None:
    guest.chats.update(visitor=visitor)
