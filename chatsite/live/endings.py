"""The frames that describe a reply whose charge is closed. They read the database."""

from collections.abc import Collection
from uuid import UUID

from chatsite.chat import notices
from chatsite.chat.budget_notices import allowance_of
from chatsite.chat.cost_labels import cost_of
from chatsite.chat.models import Turn
from chatsite.ledger.budgets import Spender
from chatsite.ledger.models import Charge
from chatsite.ledger.policy import current_policy
from chatsite.ledger.totals import session_totals
from chatsite.live.frames import Frame


def end_frame(turn: Turn, charge: Charge | None) -> Frame:
    return (cost_frame(turn, charge) if charge else {}) | {
        **bare_end_frame(turn.chat_id, turn.key, turn.status),
        "cause": charge.cause if charge else "",
        "notice": notices.ending(turn, charge),
        "reasoning_ms": turn.reasoning_ms,
        "trimmed": turn.trimmed,
        "sources": turn.sources or [],
    }


def bare_end_frame(chat: UUID, id: UUID, status: str) -> Frame:
    """It has no `seq`, so the page fetches the rest."""
    return {"type": "end", "chat": chat, "id": id, "status": status}


def cost_frame(turn: Turn, charge: Charge) -> Frame:
    return {
        "type": "cost",
        "chat": charge.session_id,
        "id": turn.key,
        "cost": cost_of(charge),
        "total": str(session_totals([charge.session_id])[charge.session_id]),
        "allowance": allowance_of(Spender.of(charge), current_policy().budgets),
    }


def stored_turns(ids: Collection[UUID]) -> dict[UUID, Turn]:
    turns = Turn.objects.select_related("charge").defer("prompt", "answer", "reasoning")
    return turns.in_bulk(ids, field_name="key")
