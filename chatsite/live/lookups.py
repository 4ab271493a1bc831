"""What a socket needs from the database about a reply that does not run in this process."""

from uuid import UUID

from django.db import transaction

from chatsite.accounts.identity import Caller
from chatsite.chat.models import Turn
from chatsite.chat.opening import not_yours, signed_out
from chatsite.chat.summaries import end_frame
from chatsite.ledger.models import Charge, ChatSession, Interruption, Status
from chatsite.ledger.stops import request_stop
from chatsite.live.frames import Frame


def running_turn(caller: Caller, chat: UUID) -> tuple[UUID | None, UUID | None]:
    """The key of the turn that is streaming, if any, and of the chat's last turn."""
    leaf = _check_own(caller, chat)
    running = Turn.objects.filter(charge__session=chat, charge__status=Status.STREAMING)
    return running.values_list("key", flat=True).first(), leaf


def stored_end(id: UUID) -> Frame | None:
    """None while the turn is streaming."""
    turn = (
        Turn.objects.select_related("charge").exclude(charge__status=Status.STREAMING).filter(key=id).first()
    )
    return end_frame(turn, turn.charge) if turn else None


@transaction.atomic
def stop_elsewhere(caller: Caller, chat: UUID) -> None:
    _check_own(caller, chat)
    request_stop(Charge.objects.filter(session=chat), Interruption.VISITOR)


def _check_own(caller: Caller, chat: UUID) -> UUID | None:
    if not caller.is_current():
        raise signed_out()
    found = ChatSession.objects.filter(pk=chat).values_list("visitor__key", "chat__leaf").first()
    if found and found[0] != caller.key:
        raise not_yours()
    return found[1] if found else None
