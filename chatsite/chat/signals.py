"""What the views tell the open sockets."""

from django.dispatch import Signal

# (visitor_key: str, frame: dict), from any thread: an `activity` frame for that visitor's pages.
chat_changed = Signal()
