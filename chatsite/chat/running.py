"""A chat's running replies as the database has them, for a socket on another worker than theirs."""

from datetime import datetime
from uuid import UUID

from django.db import transaction

from chatsite.accounts.identity import Caller
from chatsite.chat.models import Turn
from chatsite.chat.refusals import not_yours, signed_out
from chatsite.ledger.models import Charge, ChatSession, Interruption, Status
from chatsite.ledger.stops import request_stop


def running_turns(caller: Caller, chat: UUID) -> tuple[list[UUID], UUID | None]:
    """The keys of the turns that are streaming, and of the chat's last turn."""
    leaf = _check_own(caller, chat)
    return list(Turn.objects.filter(chat=chat, status=Status.STREAMING).values_list("key", flat=True)), leaf


@transaction.atomic
def store_stop(caller: Caller, chat: UUID, key: UUID | None, begun_by: datetime | None) -> None:
    """Of one turn, or with no key of all in the chat."""
    _check_own(caller, chat)
    charges = Charge.objects.filter(session=chat)
    if begun_by:
        charges = charges.filter(created_at__lte=begun_by)
    request_stop(charges.filter(turn__key=key) if key else charges, Interruption.VISITOR)


def _check_own(caller: Caller, chat: UUID) -> UUID | None:
    if not caller.is_current():
        raise signed_out()
    found = ChatSession.objects.filter(pk=chat).values_list("visitor__key", "chat__leaf").first()
    if found and found[0] != caller.key:
        raise not_yours()
    return found[1] if found else None
