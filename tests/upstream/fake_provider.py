"""A scripted provider on a real loopback socket, over HTTP or TLS.

    async with FakeProvider(stream(delta("Hi"), HANG)) as provider:
        ...  # call provider.url
        await provider.until(lambda: provider.open_sockets == 0)

Each request takes the next reply, and the last one repeats. A reply may be a function of the request.
"""

import asyncio
import contextlib
import json
import ssl
from dataclasses import dataclass, field

HANG = object()
"""A step: send nothing more, and wait for the client to leave."""
DROP = object()
"""A step: close the connection in the middle of the body."""
DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 2, "completion_tokens": 77, "total_tokens": 79, "cost_usd": 0.00019799}


def frame(payload):
    return b"data: " + json.dumps(payload).encode() + b"\n\n"


def chunk(delta, finish_reason=None, **extra):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return frame({"id": "gen-1", "model": "fake-1", "choices": [choice], **extra})


def delta(text):
    return chunk({"content": text})


def finish(reason="stop", **extra):
    return chunk({}, reason, **extra)


def usage(block=USAGE):
    return frame({"id": "gen-1", "choices": [], "usage": block})


@dataclass
class Reply:
    steps: tuple = ()
    """Bytes to send, seconds to sleep, an asyncio.Event to wait for, HANG or DROP."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    before_headers: tuple = ()
    chunked: bool = True


def stream(*steps, headers=None, **options):
    return Reply(steps, headers={"Content-Type": "text/event-stream", **(headers or {})}, **options)


def answer(*texts, block=USAGE):
    """A whole chat reply in xark's frame order."""
    return stream(chunk({"role": "assistant"}), *map(delta, texts), finish(), usage(block), DONE)


def json_reply(body, status=200, headers=None):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Reply((data,), status, {"Content-Type": "application/json", **(headers or {})})


def error(status, message, code=None, headers=None):
    return json_reply({"error": {"message": message, "code": code}}, status, headers)


@dataclass
class Received:
    method: str
    target: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


def server_tls(authority, *names):
    """A server context from a trustme.CA. Point SSL_CERT_FILE at the authority's certificate."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1", *names).configure_cert(context)
    return context


class FakeProvider:
    def __init__(self, *replies, tls=None):
        self.replies = list(replies)
        self.requests = []
        self.connections = 0
        self.tls = tls
        self._open = set()
        self._changed = asyncio.Event()

    @property
    def open_sockets(self):
        """With TLS, a socket counts once its handshake is done."""
        return len(self._open)

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(
            lambda: _Peer(self), "127.0.0.1", 0, ssl=self.tls, backlog=1024
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}/v1"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for peer in list(self._open):
            peer.transport.abort()
        await self.until(lambda: not self._open)

    async def until(self, condition, timeout=20):
        """Wait until `condition()` holds. It is checked at each connection, request and close."""
        async with asyncio.timeout(timeout):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    def stop_reading(self):
        """Play a peer that no longer answers anything, a TLS close included."""
        for peer in self._open:
            peer.transport.pause_reading()

    def _reply_to(self, request):
        self.requests.append(request)
        self._changed.set()
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply(request) if callable(reply) else reply


class _Peer(asyncio.Protocol):
    def __init__(self, provider):
        self.provider = provider
        self.incoming = asyncio.StreamReader()
        self.writable = asyncio.Event()

    def connection_made(self, transport):
        self.transport = transport
        self.writable.set()
        self.provider.connections += 1
        self.provider._open.add(self)
        self.provider._changed.set()
        self.task = asyncio.create_task(self.serve())

    def data_received(self, data):
        self.incoming.feed_data(data)

    def pause_writing(self):
        self.writable.clear()

    def resume_writing(self):
        self.writable.set()

    def connection_lost(self, exc):
        self.incoming.feed_eof()
        # One turn later, so that a request which arrived with the close is still recorded.
        asyncio.get_running_loop().call_soon(self.forget)

    def forget(self):
        self.task.cancel()
        self.provider._open.discard(self)
        self.provider._changed.set()

    async def serve(self):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                await self.send(self.provider._reply_to(await self.read_request()))
        self.transport.close()

    async def read_request(self):
        first, *lines = (await self.incoming.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
        body = await self.incoming.readexactly(int(headers.get("content-length", 0)))
        return Received(*first.split()[:2], headers, body)

    async def send(self, reply):
        await self.play(reply.before_headers, chunked=False)
        framing = {"Transfer-Encoding": "chunked"} if reply.chunked else {"Connection": "close"}
        lines = "".join(f"{name}: {value}\r\n" for name, value in (reply.headers | framing).items())
        await self.write(f"HTTP/1.1 {reply.status} Scripted\r\n{lines}\r\n".encode())
        await self.play(reply.steps, reply.chunked)
        if not reply.chunked:
            raise ConnectionAbortedError
        await self.write(b"0\r\n\r\n")

    async def play(self, steps, chunked):
        for step in steps:
            if step is DROP:
                raise ConnectionAbortedError
            if step is HANG:
                await asyncio.Future()
            elif isinstance(step, asyncio.Event):
                await step.wait()
            elif not isinstance(step, bytes):
                await asyncio.sleep(step)
            elif step:
                await self.write(b"%x\r\n%s\r\n" % (len(step), step) if chunked else step)
                await asyncio.sleep(0)

    async def write(self, data):
        await self.writable.wait()
        if self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(data)
