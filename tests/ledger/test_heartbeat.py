import pytest
from django.db import OperationalError, connection

from chatsite.ledger.models import Charge, Worker
from chatsite.metering import heartbeat
from chatsite.metering.heartbeat import MISSED_BEATS, Heartbeat


def statuses():
    return dict(Charge.objects.values_list("worker", "status"))


def test_only_a_worker_that_has_stopped_beating_is_swept(books):
    watcher, slow = Heartbeat("watcher"), Heartbeat("slow")
    Heartbeat("dead").beat()
    for worker in ("watcher", "slow", "dead", "never seen"):
        books.open(worker=worker)
    for beat in range(4 * MISSED_BEATS):
        if beat % (MISSED_BEATS - 1) == 0:
            slow.beat()
        watcher.beat()
    assert statuses() == {
        "watcher": "streaming",
        "slow": "streaming",
        "dead": "failed",
        "never seen": "failed",
    }
    assert set(Worker.objects.values_list("id", flat=True)) == {"watcher", "slow"}


def test_database_outage_gives_every_worker_a_fresh_start(books):
    def fail(*_):
        raise OperationalError

    watcher = Heartbeat("watcher")
    books.open(worker="other")
    for _ in range(MISSED_BEATS):
        watcher.beat()
    with connection.execute_wrapper(fail), pytest.raises(OperationalError):
        watcher.beat()
    connection.needs_rollback = False
    watcher.beat()
    assert statuses() == {"other": "streaming"}


def test_reconcile_waits_to_tell_the_dead_from_the_living(books, monkeypatch):
    alive = Heartbeat("alive")
    monkeypatch.setattr(heartbeat.time, "sleep", lambda _: alive.beat())
    for worker in ("alive", "dead"):
        books.open(worker=worker)
    heartbeat.sweep_the_dead()
    assert statuses() == {"alive": "streaming", "dead": "failed"}
