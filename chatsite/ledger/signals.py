"""News for the layers above."""

from django.dispatch import Signal

# (chats: list[UUID], reason: Interruption), after the commit: the replies running there should end now.
stop_requested = Signal()
# (charge: Charge), after the commit, on a database thread: its worker died, and another has closed it.
charge_swept = Signal()
