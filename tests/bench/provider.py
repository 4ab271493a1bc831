"""A provider cheap enough to write 50,000 tokens a second, which notes when it wrote each one."""

import asyncio
import re
import time
from dataclasses import dataclass, field

import orjson

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_TICK = 0.001


@dataclass(eq=False)
class Exchange:
    """One reply, as both ends of the benchmark saw it. Times are `time.perf_counter()`."""

    tokens: int
    sent_at: float = 0.0
    written_at: list = field(default_factory=list)
    received: list = field(default_factory=list)
    """(time, characters) for each delta."""
    stopped_at: float | None = None
    upstream_closed_at: float | None = None
    status: str = ""


def _chunk(*frames, last=False):
    body = b"".join(b"data: %b\n\n" % (f if isinstance(f, bytes) else orjson.dumps(f)) for f in frames)
    return b"%x\r\n%b\r\n%b" % (len(body), body, b"0\r\n\r\n" if last else b"")


class Script:
    """The bytes of a reply in one protocol, with frames about as long as OpenAI's."""

    def __init__(self, protocol, word):
        self.protocol, self.word, self._deltas = protocol, word, []

    def delta(self, number):
        while len(self._deltas) <= number:
            self._deltas.append(_chunk(self._delta(len(self._deltas))))
        return self._deltas[number]

    def ending(self, tokens):
        if self.protocol == "responses":
            usage = {"input_tokens": 20, "output_tokens": tokens, "cost_usd": 0.0012914}
            response = {"id": "resp_bench", "status": "completed", "output": [], "usage": usage}
            return _chunk(
                {"type": "response.completed", "sequence_number": tokens, "response": response}, last=True
            )
        usage = {"prompt_tokens": 20, "completion_tokens": tokens, "cost_usd": 0.0012914}
        finish = self._frame("", "stop")
        return _chunk(finish, finish | {"choices": [], "usage": usage}, b"[DONE]", last=True)

    def _delta(self, number):
        if self.protocol != "responses":
            return self._frame(self.word, None)
        place = {"item_id": "msg_" + "0" * 48, "output_index": 0, "content_index": 0}
        return {"type": "response.output_text.delta", "sequence_number": number, **place, "delta": self.word}

    def _frame(self, text, finish_reason):
        is_chat = self.protocol == "chat"
        content = {"delta": {"content": text} if text else {}} if is_chat else {"text": text}
        return {
            "id": "chatcmpl-" + "0" * 29,
            "object": "chat.completion.chunk" if is_chat else "text_completion",
            "created": 1790000000,
            "model": "bench",
            "choices": [{"index": 0, **content, "finish_reason": finish_reason}],
            "usage": None,
        }


class Provider:
    """A prompt's last `#<number>#` names its entry in `exchanges`. A rate of 0 writes a reply at once."""

    def __init__(self, protocol="chat", word=" word", rate=50, tls=None):
        self.script, self.rate, self.tls = Script(protocol, word), rate, tls
        self.exchanges, self.connections, self.replies = {}, 0, 0
        self._wheel = [set() for _ in range(round(1 / _TICK / rate) if rate else 1)]
        self._ticks = 0

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(
            lambda: _Connection(self), "127.0.0.1", 0, backlog=4096, ssl=self.tls
        )
        self.base_url = (
            f"http{'s' if self.tls else ''}://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        )
        self._turning = asyncio.create_task(self._turn())
        return self

    async def __aexit__(self, *error):
        self._turning.cancel()
        self._server.close()

    def slot(self):
        return self._wheel[(self._ticks - 1) % len(self._wheel)]

    async def _turn(self):
        started = time.perf_counter()
        while self.rate:
            due = int((time.perf_counter() - started) / _TICK)
            # After a hiccup of its own it skips ahead, which shows as a shortfall in tokens.
            self._ticks = max(self._ticks, due - 5 * len(self._wheel))
            for _ in range(min(due - self._ticks, 5)):
                for connection in tuple(self._wheel[self._ticks % len(self._wheel)]):
                    connection.write_token()
                self._ticks += 1
            await asyncio.sleep(0 if self._ticks < due else _TICK)


class _Connection(asyncio.Protocol):
    def __init__(self, provider):
        self.provider, self.buffer, self.exchange, self.slot = provider, b"", None, set()

    def connection_made(self, transport):
        self.transport = transport
        self.provider.connections += 1

    def connection_lost(self, error):
        self.slot.discard(self)
        if self.exchange:
            self.exchange.upstream_closed_at = time.perf_counter()

    def data_received(self, data):
        self.buffer += data
        head, separator, body = self.buffer.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if not separator or (length and len(body) < int(length[1])):
            return
        self.buffer = b""
        if not length:
            self.transport.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
            return
        self.exchange = self.provider.exchanges.pop(int(body.rsplit(b"#", 2)[1]))
        self.provider.replies += 1
        self.transport.write(_HEAD)
        self.slot = self.provider.slot()
        self.slot.add(self)
        self.write_token()
        while self.exchange and not self.provider.rate:
            self.write_token()

    def write_token(self):
        exchange, script = self.exchange, self.provider.script
        if self.transport.is_closing():
            return
        frame = script.delta(len(exchange.written_at))
        exchange.written_at.append(time.perf_counter())
        if len(exchange.written_at) == exchange.tokens:
            frame += script.ending(exchange.tokens)
            self.slot.discard(self)
            self.exchange = None
        self.transport.write(frame)
