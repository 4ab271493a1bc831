"""What the server's log and metrics hear."""

from django.dispatch import Signal

# (charge: Charge, stop_seconds: float | None), on the event loop, once the Charge is written.
reply_ended = Signal()
