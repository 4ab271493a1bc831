"""Notices processes that have died, and closes their charges."""

import time
from uuid import uuid4

from django.db.models import F

from chatsite.ledger.models import Charge, Status, Worker
from chatsite.metering.closing import close_ownerless

WORKER_ID = uuid4().hex
BEAT_SECONDS = 2.0
MISSED_BEATS = 7


class Heartbeat:
    """Judges other workers by our own beats, so neither clock skew nor a database outage condemns one."""

    def __init__(self, worker_id: str) -> None:
        self._worker_id = worker_id
        self._silences: dict[tuple[str, int | None], int] = {}

    def beat(self) -> None:
        silences, self._silences = self._silences, {}
        if not Worker.objects.filter(pk=self._worker_id).update(beats=F("beats") + 1):
            Worker.objects.create(pk=self._worker_id)
        running = Charge.objects.filter(status=Status.STREAMING).values_list("worker", flat=True).distinct()
        beats = dict.fromkeys(running) | dict(Worker.objects.values_list("id", "beats"))
        self._silences = {state: silences.get(state, -1) + 1 for state in beats.items()}
        for (worker_id, _), missed in self._silences.items():
            if missed >= MISSED_BEATS:
                sweep(worker_id)

    def silent_workers(self) -> set[tuple[str, int | None]]:
        """The others, each with its count of beats when it was last heard."""
        return {state for state in self._silences if state[0] != self._worker_id}


def sweep_the_dead() -> None:
    """For a process that does not serve: waits until each worker with a reply has beaten or been swept."""
    heartbeat = Heartbeat(WORKER_ID)
    try:
        heartbeat.beat()
        busy = set(Charge.objects.filter(status=Status.STREAMING).values_list("worker", flat=True))
        suspects = {state for state in heartbeat.silent_workers() if state[0] in busy}
        while suspects:
            time.sleep(BEAT_SECONDS)
            heartbeat.beat()
            suspects &= heartbeat.silent_workers()
    finally:
        Worker.objects.filter(pk=WORKER_ID).delete()


def sweep(worker_id: str) -> None:
    running = Charge.objects.filter(status=Status.STREAMING, worker=worker_id)
    for charge_id in list(running.values_list("id", flat=True)):
        close_ownerless(charge_id)
    Worker.objects.filter(pk=worker_id).delete()
