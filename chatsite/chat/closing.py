"""The transaction that ends a reply: store the text, close the Charge, release the hold."""

import logging

import tenacity
from django.db import InterfaceError, OperationalError, transaction

from chatsite import database
from chatsite.chat.frames import Frame
from chatsite.chat.models import Turn
from chatsite.chat.summaries import end_frame
from chatsite.ledger.charges import Report, close_charge
from chatsite.ledger.models import Charge

logger = logging.getLogger(__name__)

_WRITTEN_FIELDS = (
    "answer",
    "reasoning",
    "reasoning_ms",
    "flag",
    "trimmed",
    "context_digest",
    "context_tokens",
)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type((OperationalError, InterfaceError)),
    wait=tenacity.wait_random_exponential(multiplier=0.1, max=3),
    before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
)
async def close_reply(turn: Turn, report: Report) -> tuple[Charge, Frame]:
    """Waits out a database that is locked, full or down."""
    return await database.run(_write, turn, report)


@transaction.atomic
def _write(turn: Turn, report: Report) -> tuple[Charge, Frame]:
    charge = close_charge(turn.charge_id, report)
    turn.context_tokens = charge.input_tokens if charge.has_final_usage else None
    # An update, not a save: a chat that was deleted meanwhile must not come back.
    Turn.objects.filter(pk=turn.pk).update(
        is_written=True, **{field: getattr(turn, field) for field in _WRITTEN_FIELDS}
    )
    return charge, end_frame(turn, charge)
