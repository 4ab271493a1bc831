"""News for the layers above."""

from django.dispatch import Signal

# (chats: list[UUID], reason: Interruption), after the commit: the replies running there should end now.
stop_requested = Signal()
