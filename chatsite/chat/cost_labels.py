"""A charge's cost and a visitor's allowance, as the page shows them."""

from typing import Any

from django.utils import timezone

from chatsite.chat import notices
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
    }


def allowance_of(spender: Spender, budgets: list[Budget]) -> dict[str, Any] | None:
    """What is left of the tightest budget, if any applies."""
    found = standings(budgets, spender, timezone.localdate()) if budgets else []
    if not found:
        return None
    shown = next((standing for standing in found if standing.is_low), found[0])
    return {"label": notices.allowance(shown), "is_low": shown.is_low}
