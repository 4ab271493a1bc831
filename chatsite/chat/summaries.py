"""The frames that describe a stored reply."""

from django.utils import timezone

from chatsite.chat import notices
from chatsite.chat.models import Turn
from chatsite.ledger.budgets import Spender, standings
from chatsite.ledger.models import Basis, Budget, Charge
from chatsite.ledger.policy import current_policy
from chatsite.ledger.totals import Total, session_totals
from chatsite.live.frames import Frame


def end_frame(turn: Turn, charge: Charge) -> Frame:
    return cost_frame(turn, charge) | {
        "type": "end",
        "status": charge.status,
        "cause": charge.cause,
        "notice": notices.ending(turn, charge),
        "reasoning_ms": turn.reasoning_ms,
        "trimmed": turn.trimmed,
    }


def cost_frame(turn: Turn, charge: Charge) -> Frame:
    return {
        "type": "cost",
        "chat": str(charge.session_id),
        "id": str(turn.key),
        "cost": cost_of(charge),
        "total": str(session_totals([charge.session_id])[charge.session_id]),
        "allowance": allowance_of(Spender.of(charge), current_policy().budgets),
    }


def cost_of(charge: Charge) -> Frame:
    return {
        "label": str(Total.of(charge)),
        "basis": charge.basis,
        "input_tokens": charge.input_tokens,
        "output_tokens": charge.output_tokens,
        "tokens_are_estimated": not charge.has_final_usage
        and charge.basis in (Basis.ESTIMATED, Basis.UNKNOWN),
    }


def allowance_of(spender: Spender, budgets: list[Budget]) -> Frame | None:
    """What is left of the tightest budget, if any applies."""
    found = standings(budgets, spender, timezone.localdate()) if budgets else []
    if not found:
        return None
    shown = next((standing for standing in found if standing.is_low), found[0])
    return {"label": notices.allowance(shown), "is_low": shown.is_low}
