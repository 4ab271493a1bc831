"""The transaction that ends a reply: store the text, close the Charge, release the hold."""

import asyncio
import logging
from collections.abc import Callable

import tenacity
from django.db import transaction

from chatsite import database, rows
from chatsite.chat.models import Turn
from chatsite.chat.summaries import end_frame
from chatsite.ledger.charges import CallResult, close_charge
from chatsite.ledger.models import Charge
from chatsite.live.frames import Frame

logger = logging.getLogger(__name__)

_NOTICEABLE_SECONDS = 3
_WRITTEN_FIELDS = (
    "answer",
    "reasoning",
    "reasoning_ms",
    "flag",
    "trimmed",
    "context_digest",
    "context_tokens",
    "is_written",
)


async def close_reply(turn: Turn, report: CallResult, on_delay: Callable[[], None]) -> tuple[Charge, Frame]:
    delay = asyncio.get_running_loop().call_later(_NOTICEABLE_SECONDS, on_delay)
    try:
        return await database.run(_write, turn, report)
    except database.OUTAGES:
        # Not for the first try: each run of tenacity leaves a cycle for the garbage collector.
        return await _write_patiently(turn, report)
    finally:
        delay.cancel()


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(database.OUTAGES),
    wait=tenacity.wait_random_exponential(multiplier=0.1, max=3),
    before_sleep=tenacity.before_sleep_log(logger, logging.WARNING),
)
async def _write_patiently(turn: Turn, report: CallResult) -> tuple[Charge, Frame]:
    return await database.run(_write, turn, report)


@transaction.atomic
def _write(turn: Turn, report: CallResult) -> tuple[Charge, Frame]:
    charge = close_charge(turn.charge_id, report)
    turn.context_tokens = charge.input_tokens if charge.has_final_usage else None
    turn.is_written = True
    # An update, not a save: a chat that was deleted meanwhile must not come back.
    rows.update(turn, _WRITTEN_FIELDS)
    return charge, end_frame(turn, charge)
