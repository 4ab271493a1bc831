"""Clients that can misbehave: raw websockets, and plain HTTP."""

import base64
import contextlib
import json
import os
import secrets
import socket
import ssl
import struct

import httpx
import psutil

from tests.gateway.harness import wait_until
from tests.support.site import PATIENCE, new_id

TEXT, PING, PONG, UNFINISHED_TEXT = 0x81, 0x89, 0x8A, 0x01
# httpx would otherwise load its certificates for each request.
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def fetch(url, method="GET", verify=_NO_AUTHORITIES, **options):
    return httpx.request(method, url, trust_env=False, timeout=PATIENCE, verify=verify, **options)


def dial(port):
    """With a small receive buffer, so that not reading is soon felt."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", port))
    return connection


def raw_socket(port, path="/ws/chat/"):
    connection = dial(port)
    connection.sendall(
        f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Key: {base64.b64encode(os.urandom(16)).decode()}\r\nSec-WebSocket-Version: 13\r\n"
        f"Cookie: chatsite_visitor={secrets.token_urlsafe()}\r\n\r\n".encode()
    )
    assert connection.recv(4096).startswith(b"HTTP/1.1 101")
    return connection


def frame(kind, payload=b""):
    """Masked with zeros, which leaves the payload as it is."""
    size = len(payload)
    if size < 126:
        return struct.pack("!BB4x", kind, 0x80 | size) + payload
    if size < 65536:
        return struct.pack("!BBH4x", kind, 0xFE, size) + payload
    return struct.pack("!BBQ4x", kind, 0xFF, size) + payload


def json_frame(**fields):
    return frame(TEXT, json.dumps(fields).encode())


def start_reply(connection, text):
    connection.sendall(json_frame(type="send", chat=(chat := new_id()), id=new_id(), text=text))
    return chat


def is_dropped(connection):
    """Whether the server has closed its end. It reads nothing, since reading would change the outcome."""
    established = 1
    return connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != established


def workers_of(site):
    children = psutil.Process(site.process.pid).children()
    return [child for child in children if is_alive(child) and "chatsite.server.child" in child.cmdline()]


@contextlib.contextmanager
def served_by(site, worker):
    """Suspends the other worker, so that this one accepts every new connection."""
    (other,) = set(workers_of(site)) - {worker}
    other.suspend()
    try:
        wait_until(lambda: other.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        other.resume()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
