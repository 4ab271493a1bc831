"""Periodic work, and the seconds between runs."""

from chatsite import database
from chatsite.metering.heartbeat import BEAT_SECONDS, WORKER_ID, Heartbeat

_heartbeat = Heartbeat(WORKER_ID)


async def beat() -> None:
    await database.run_heartbeat(_heartbeat.beat)


JOBS = [(beat, BEAT_SECONDS)]
