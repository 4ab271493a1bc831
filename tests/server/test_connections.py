"""Our Daphne protocols, around a toy application."""

import contextlib
import socket
import subprocess
import sys

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from chatsite.gateway.lifeline import child_options
from chatsite.server import limits
from tests.gateway.harness import wait_until
from tests.server import toy_server, wire
from tests.support.site import PATIENCE

needs_linux = pytest.mark.skipif(
    sys.platform != "linux", reason="reads a connection's state as Linux gives it"
)


@pytest.fixture(scope="module")
def port():
    command = [sys.executable, "-P", toy_server.__file__]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **child_options()) as process:
        yield int(process.stdout.readline())
        process.kill()


@pytest.fixture
def http(port):
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE) as client:
        yield client


def open_socket(port, path="/"):
    return connect(f"ws://127.0.0.1:{port}{path}", proxy=None, max_size=None, max_queue=None)


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 413), (20 * limits.MIB, 413)])
def test_a_body_is_taken_up_to_the_limit_and_refused_past_it(http, is_chunked, extra, status):
    body = b"x" * (limits.REQUEST_BODY_BYTES + extra)
    response = http.post("/", content=iter([body]) if is_chunked else body)
    assert response.status_code == status
    assert ("1048576" if status == 200 else "the limit is 1,048,576 bytes") in response.text


def test_a_declared_length_is_refused_before_any_of_the_body_is_sent(port):
    with wire.dial(port) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nContent-Length: 9999999999\r\nExpect: 100-continue\r\n\r\n")
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@needs_linux
def test_idle_trickling_and_stalled_connections_are_dropped(port):
    with (
        wire.dial(port) as idle,
        wire.dial(port) as used,
        wire.dial(port) as slow,
        wire.dial(port) as stalled,
    ):
        used.sendall(b"GET / HTTP/1.1\r\n\r\n")
        stalled.sendall(b"GET /export HTTP/1.1\r\n\r\n")
        slow.sendall(b"POST / HTTP/1.1\r\nContent-Length: 100000\r\n\r\n")

        def trickle_until_dropped():
            with contextlib.suppress(OSError):
                slow.send(b"x")
            return all(map(wire.is_dropped, (idle, used, slow, stalled)))

        wait_until(trickle_until_dropped)


def test_a_streamed_response_waits_for_its_reader_and_arrives_whole(http):
    with http.stream("GET", "/export") as export:
        wait_until(lambda: http.get("/progress").text == http.get("/progress").text)
        assert 0 < int(http.get("/progress").text) < 500
        assert export.read() == toy_server.CHUNK * 1000 + b"0"


def test_a_client_that_sends_without_reading_its_response_is_not_read_either(port, http):
    with wire.dial(port) as connection, pytest.raises(socket.timeout):
        connection.sendall(b"GET /export HTTP/1.1\r\n\r\n")
        connection.recv(1)
        wait_until(lambda: http.get("/progress").text == http.get("/progress").text)
        connection.settimeout(1)
        for _ in range(1000):
            connection.sendall(toy_server.CHUNK)


def test_pipelined_requests_are_all_answered(port):
    with wire.dial(port) as connection:
        request = b"POST / HTTP/1.1\r\nContent-Length: 4000\r\n\r\n" + b"x" * 4000
        connection.sendall(request * 30 + b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert b"".join(iter(lambda: connection.recv(65536), b"")).count(b"200 OK") == 31


def test_a_response_that_breaks_halfway_does_not_look_whole(http):
    with pytest.raises(httpx.TransportError):
        http.get("/broken")


@pytest.mark.parametrize("size", [1, 125, 126, 65535, 65536, limits.SOCKET_MESSAGE_BYTES])
def test_text_of_every_length_class_goes_out_intact_and_in_order(port, size):
    text = "你" * (size // 3) + "a" * (size % 3)
    with open_socket(port) as tab:
        tab.send(text)
        tab.send("after")
        assert [tab.recv(PATIENCE), tab.recv(PATIENCE)] == [text, "after"]


def test_the_limit_on_incoming_messages_does_not_hold_back_a_longer_reply(port):
    with open_socket(port, "/long") as tab:
        assert len(tab.recv(PATIENCE)) == limits.SOCKET_MESSAGE_BYTES + 1


@pytest.mark.parametrize("fragments", [1, 7])
def test_a_message_past_the_limit_closes_with_1009_and_names_the_limit(port, fragments):
    with open_socket(port) as tab, pytest.raises(ConnectionClosed) as closed:
        tab.send(["x" * (limits.SOCKET_MESSAGE_BYTES // fragments + 1)] * fragments)
        tab.recv(PATIENCE)
    assert closed.value.rcvd.code == 1009
    assert str(limits.SOCKET_MESSAGE_BYTES) in closed.value.rcvd.reason


def test_a_refused_handshake_gives_its_reason_on_one_line(port):
    with pytest.raises(InvalidStatus) as refused:
        open_socket(port, "/refused")
    assert (refused.value.response.status_code, refused.value.response.reason_phrase) == (403, r"Not\r\nhere")


def test_an_application_that_falls_behind_loses_no_message(port):
    texts = [f"{number:1000}" for number in range(300)]
    with open_socket(port, "/slow") as tab:
        for text in texts:
            tab.send(text)
        assert [tab.recv(PATIENCE) for _ in texts] == texts


@pytest.mark.parametrize(
    ("path", "flood"),
    [("/deaf", wire.frame(wire.TEXT, b"x" * 60_000)), ("/", wire.frame(wire.PONG) * 10_000)],
    ids=["messages that nothing receives", "control frames"],
)
def test_the_server_stops_reading_a_flood(port, path, flood):
    with wire.raw_socket(port, path) as connection, pytest.raises((socket.timeout, ConnectionError)):
        connection.settimeout(1)
        for _ in range(1000):
            connection.sendall(flood)
