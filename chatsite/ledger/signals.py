"""News for the layers above."""

from django.dispatch import Signal

# (charge_ids: list[int], reason: Interruption), after the commit: those calls should end now.
stop_requested = Signal()
