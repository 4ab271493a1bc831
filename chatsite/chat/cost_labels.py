"""A charge's cost and a visitor's allowance, as the page shows them."""

from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from chatsite.chat import budget_notices
from chatsite.ledger.budgets import Spender, standings
from chatsite.ledger.models import Basis, Budget, Charge
from chatsite.ledger.totals import Total


def cost_of(charge: Charge) -> dict[str, Any]:
    return {
        "label": str(Total.of(charge)),
        "basis": charge.basis,
        "input_tokens": charge.input_tokens,
        "output_tokens": charge.output_tokens,
        "tokens_are_estimated": not charge.has_final_usage
        and charge.basis in (Basis.ESTIMATED, Basis.UNKNOWN),
        "note": note_on(charge),
    }


def note_on(charge: Charge) -> str:
    """Why a stopped reply's estimate is for more than the text on the page."""
    if charge.bills_after_stop and charge.ceiling and not charge.has_final_usage:
        return _("This provider may go on billing after a stop, so the estimate is for a whole reply.")
    return ""


def allowance_of(spender: Spender, budgets: list[Budget]) -> dict[str, Any] | None:
    """What is left of the tightest budget, if any applies."""
    found = standings(budgets, spender, timezone.localdate()) if budgets else []
    if not found:
        return None
    shown = next((standing for standing in found if standing.is_low), found[0])
    return {"label": budget_notices.allowance(shown), "is_low": shown.is_low}
