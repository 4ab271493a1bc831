"""News for the layers above."""

from django.dispatch import Signal

# (guest: Visitor, visitor: Visitor), inside the transaction that moves the guest's belongings.
guest_signed_in = Signal()
# (visitor_key: str), after the commit: a sign-in or sign-out may have outdated this visitor's open sockets.
access_changed = Signal()
