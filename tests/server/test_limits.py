"""Misbehaving clients against the whole site, under a cap on its memory."""

import contextlib
import sys
import time

import psutil
import pytest

from chatsite.server import limits
from tests.gateway.harness import wait_until
from tests.server import wire
from tests.server.replies import ENDLESS, assert_counts
from tests.support.site import provider_settings

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")


@pytest.fixture
def capped(new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_GRACE_SECONDS=0, CHATSITE_MAX_STREAMS=3)
    with site.connect() as tab:
        tab.ask("Warm up")
    process = psutil.Process(site.process.pid)
    cap = process.memory_info().data + limits.BUFFERED_BYTES + 100 * limits.MIB
    process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    yield site
    with site.connect() as tab:
        assert tab.ask("Still there?")["status"] == "complete"
    assert "Traceback" not in site.log()


def test_hoarding_clients_are_dropped_before_memory_runs_out(capped):
    with contextlib.ExitStack() as stack:
        unfinished = [stack.enter_context(wire.raw_socket(capped.port)) for _ in range(50)]
        for connection in unfinished:
            with contextlib.suppress(ConnectionError):
                connection.sendall(wire.frame(wire.UNFINISHED_TEXT, b"x" * 5 * limits.MIB))

        unread = stack.enter_context(wire.raw_socket(capped.port))
        chat = wire.start_reply(unread, "long " * 39_000 + ENDLESS)
        wait_until(lambda: capped.charges(chat))
        # Each one is answered with the whole prompt.
        unread.sendall(wire.json_frame(type="watch", chat=chat) * 900)
        assert capped.closed_charge(chat)["status"] == "abandoned"

        with wire.dial(capped.port) as upload, contextlib.suppress(ConnectionError):
            upload.sendall(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
            for _ in range(400):
                upload.sendall(b"100000\r\n" + b"x" * limits.MIB + b"\r\n")


@pytest.mark.quick_pings
def test_peers_that_do_not_read_lose_their_replies_while_a_full_site_serves_the_rest(capped, gateway):
    assert 2 * limits.PING_SECONDS < 15
    with (
        wire.raw_socket(capped.port) as silent,
        wire.raw_socket(capped.port) as talker,
        capped.connect() as reader,
        capped.connect() as latecomer,
    ):
        chats = [wire.start_reply(connection, ENDLESS) for connection in (silent, talker)]
        kept = reader.send(ENDLESS)
        wait_until(lambda: sum(call["running"] for call in gateway.calls()) == 3)
        assert latecomer.ask("Room for me?")["code"] == "at_capacity"

        def talk_until_dropped():
            with contextlib.suppress(OSError):
                talker.sendall(wire.json_frame(type="ping") + wire.frame(wire.PONG, b"a guess!"))
            time.sleep(0.1)
            return wire.is_dropped(talker) and wire.is_dropped(silent)

        wait_until(talk_until_dropped)
        assert [capped.closed_charge(chat)["status"] for chat in chats] == ["abandoned"] * 2
        reader.write(type="stop", chat=kept)
        assert reader.until("end")["status"] == "stopped"
        assert_counts(reader.text())
    gateway.wait_until_idle()
