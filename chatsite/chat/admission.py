"""Whether a visitor may send a message now."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext as _

from chatsite.accounts.identity import Caller
from chatsite.accounts.models import Visitor
from chatsite.chat import limits
from chatsite.chat.refusals import Refusal, signed_out
from chatsite.config import Access
from chatsite.ledger import rows
from chatsite.ledger.models import Charge, Status


def admitted_visitor(caller: Caller) -> Visitor | None:
    """None before the caller's first message."""
    if not caller.is_current():
        raise signed_out()
    visitor = caller.find_visitor()
    if visitor and visitor.is_blocked:
        raise Refusal("blocked", _("The operator has blocked you from sending messages."))
    return visitor


def check_pace(visitor_id: int, address: str) -> None:
    if settings.CHATSITE.access is Access.LOCAL:
        return
    minute_ago = timezone.now() - timedelta(minutes=1)
    oldest_running = minute_ago - timedelta(seconds=settings.CHATSITE.stream_deadline)
    running = _charges(visitor=visitor_id, status=Status.STREAMING, created_at__gte=oldest_running)
    if running >= limits.REPLIES_AT_ONCE:
        message = _("You already have %(limit)s replies running. Stop one or wait for it to end.")
        raise Refusal("too_many_replies", message % {"limit": limits.REPLIES_AT_ONCE})
    if _charges(visitor=visitor_id, created_at__gte=minute_ago) >= limits.MESSAGES_PER_MINUTE:
        message = _("You can send %(limit)s messages a minute. Wait a moment and try again.")
        raise Refusal("too_many_messages", message % {"limit": limits.MESSAGES_PER_MINUTE})
    # Cookies are free, and a message that costs nothing still takes space.
    if address and _charges(address=address, created_at__gte=minute_ago) >= limits.MESSAGES_PER_ADDRESS:
        message = _("Your network address can send %(limit)s messages a minute. Wait a moment and try again.")
        raise Refusal("too_many_messages", message % {"limit": limits.MESSAGES_PER_ADDRESS})


def _charges(**where: Any) -> int:
    return len(rows.values(Charge, ("id",), **where))
