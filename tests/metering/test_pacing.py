import asyncio
import hashlib

import pytest

from chatsite.metering.pacing import LONGEST_PAUSE, SHORTEST_PAUSE, Pacer


def pause_after(*samples):
    pacer = Pacer()
    for load, lateness in samples:
        pacer.observe(load, lateness)
    return pacer.for_reply()()


def test_pause_grows_with_load_up_to_its_limit_and_goes_when_the_load_does():
    busy, quiet = [(0.9, 0)] * 50, [(0.1, 0)] * 50
    assert pause_after(*quiet) == 0 < pause_after(busy[0]) < pause_after(*busy) == LONGEST_PAUSE
    assert pause_after(*busy, *quiet) == 0


@pytest.mark.parametrize(("load", "pauses"), [(0.5, True), (0.05, False)])
def test_a_late_loop_pauses_only_if_it_has_work_to_save(load, pauses):
    assert bool(pause_after((load, 0.1))) == pauses


def test_on_a_quiet_server_only_reads_that_come_very_fast_wait():
    times = [100, 100.02, 100.025, 100.035, 100.06]
    pause = Pacer().for_reply(iter(times).__next__)
    assert [pause() for _ in times] == [0, 0, SHORTEST_PAUSE, SHORTEST_PAUSE, 0]


async def test_work_on_another_thread_starts_no_batching():
    pacer, pauses, sampled = Pacer(), [], asyncio.Event()

    def observe(load, lateness):
        Pacer.observe(pacer, load, lateness)
        pauses.append(pacer.for_reply()())
        if len(pauses) == 3:
            sampled.set()

    def hash_passwords():
        while not sampled.is_set():
            hashlib.pbkdf2_hmac("sha256", b"password", b"salt", 100_000)

    pacer.observe = observe
    running = asyncio.create_task(pacer.run())
    await asyncio.to_thread(hash_passwords)
    running.cancel()
    assert not any(pauses)
