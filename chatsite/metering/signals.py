"""What metering tells the layers above."""

from django.dispatch import Signal

# (charge: Charge), inside the transaction that closes a charge without its caller's text.
charge_orphaned = Signal()
# (charge: Charge), after the commit, on a database thread: nothing ran it any more, so it was closed.
charge_swept = Signal()
