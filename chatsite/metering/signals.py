"""What metering tells the layers above."""

from django.dispatch import Signal

# (charge: Charge), inside the transaction that closes a charge without its caller's text.
charge_orphaned = Signal()
# (charge: Charge, stop_seconds: float | None), after the commit that closed it. A swept charge has no
# `stop_seconds`, and is announced on a database thread and not on the event loop.
charge_ended = Signal()
