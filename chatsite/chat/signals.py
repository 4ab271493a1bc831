"""News for the server's log and metrics, and from the views for the open sockets."""

from django.dispatch import Signal

# (charge: Charge, stop_seconds: float | None), on the event loop, once the Charge is written.
reply_ended = Signal()
# (visitor_key: str, frame: dict), from any thread: an `activity` frame for that visitor's pages.
chat_changed = Signal()
