"""A charge's cost, as the page shows it."""

from typing import Any

from django.utils.translation import gettext as _

from chatsite.ledger.models import Basis, Charge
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
