"""Periodic work, and the seconds between runs."""

from chatsite import database
from chatsite.ledger.crashes import BEAT_SECONDS, WORKER_ID, Pulse

_pulse = Pulse(WORKER_ID)


async def beat() -> None:
    await database.run(_pulse.beat)


JOBS = [(beat, BEAT_SECONDS)]
