from typing import Any

from django.apps import AppConfig

from chatsite.accounts.signals import guest_signed_in


class ChatConfig(AppConfig):
    name = "chatsite.chat"

    def ready(self) -> None:
        guest_signed_in.connect(_move_guests_chats)


def _move_guests_chats(guest: Any, visitor: Any, **_: object) -> None:
    guest.chats.update(visitor=visitor)
