"""A websocket client that does almost nothing, so that thousands fit beside the provider on one core."""

import asyncio
import itertools
import secrets
import struct
import time
import uuid

import orjson

from tests.bench.provider import Exchange

_TEXT, _CLOSE, _PING, _PONG = 1, 8, 9, 10
_numbers = itertools.count()


class Client(asyncio.Protocol):
    def __init__(self, provider, port, cookie):
        self.provider, self.port, self.cookie = provider, port, cookie or secrets.token_hex(16)
        self.buffer, self.exchange, self.chat = b"", None, None
        self.opened = asyncio.get_running_loop().create_future()
        self.ended = self.first_delta = None

    @classmethod
    async def connect(cls, provider, port, cookie=None):
        loop = asyncio.get_running_loop()
        _, client = await loop.create_connection(lambda: cls(provider, port, cookie), "127.0.0.1", port)
        await client.opened
        return client

    def send(self, tokens, chat=None, text="Tell me about the Volga."):
        """Returns the Exchange; await `first_delta` or `ended`."""
        number, self.chat = next(_numbers), chat or str(uuid.uuid4())
        self.expect(Exchange(tokens, time.perf_counter()))
        self.provider.exchanges[number] = self.exchange
        self.write(type="send", chat=self.chat, id=str(uuid.uuid4()), text=f"{text} #{number}#")
        return self.exchange

    def expect(self, exchange):
        loop = asyncio.get_running_loop()
        self.exchange, self.ended, self.first_delta = exchange, loop.create_future(), loop.create_future()

    def stop(self):
        self.exchange.stopped_at = time.perf_counter()
        self.write(type="stop", chat=self.chat)

    def write(self, **frame):
        self._write(_TEXT, orjson.dumps(frame))

    def close(self):
        self._write(_CLOSE, struct.pack("!H", 1001))
        self.transport.close()

    def connection_made(self, transport):
        self.transport = transport
        transport.write(
            f"GET /ws/chat/ HTTP/1.1\r\nHost: 127.0.0.1:{self.port}\r\nUpgrade: websocket\r\n"
            "Connection: Upgrade\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            f"Sec-WebSocket-Version: 13\r\nCookie: chatsite_visitor={self.cookie}\r\n\r\n".encode()
        )

    def connection_lost(self, error):
        if not self.opened.done():
            self.opened.set_exception(ConnectionError("the server closed during the handshake"))
        self._end("disconnected")

    def data_received(self, data):
        now, data = time.perf_counter(), self.buffer + data
        if not self.opened.done():
            head, separator, rest = data.partition(b"\r\n\r\n")
            if not separator:
                self.buffer = data
                return
            assert b" 101 " in head, head
            self.opened.set_result(None)
            data = rest
        position = 0
        while len(data) - position >= 2:
            start, length = position + 2, data[position + 1]
            if length > 125:
                size = 2 if length == 126 else 8
                length, start = int.from_bytes(data[start : start + size]), start + size
            if len(data) < start + length:
                break
            self._read(data[position] & 15, data[start : start + length], now)
            position = start + length
        self.buffer = data[position:]

    def _read(self, opcode, payload, now):
        if opcode == _PING:
            self._write(_PONG, payload)
        elif opcode == _TEXT:
            frame = orjson.loads(payload)
            if frame["type"] == "delta":
                self.exchange.received.append((now, len(frame["text"])))
                if not self.first_delta.done():
                    self.first_delta.set_result(None)
            elif frame["type"] in ("end", "error"):
                self._end(frame.get("status") or frame["code"])
            elif frame["type"] == "idle":
                self._end("idle")

    def _end(self, status):
        if self.ended and not self.ended.done():
            self.exchange.status = status
            self.ended.set_result(None)
            if not self.first_delta.done():
                self.first_delta.set_result(None)

    def _write(self, opcode, payload):
        size = len(payload)
        length = struct.pack("!B", 128 | size) if size < 126 else struct.pack("!BH", 254, size)
        if not self.transport.is_closing():
            # A mask of zeros leaves the payload as it is.
            self.transport.write(bytes([128 | opcode]) + length + bytes(4) + payload)
