"""Splits a byte stream into the payloads of its server-sent events."""

import codecs

from .events import Cause, Failure, UpstreamError

MAX_EVENT_BYTES = 8 * 2**20
DONE = b"[DONE]"

_UNFINISHED_DONE = (b"data: [DONE]\n", b"data:[DONE]\n")
_IGNORED_FIELDS = (b"", b"id", b"retry")
_KEEP_ALIVE_EVENTS = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")


class ErrorPayload(bytes):
    """The payload of an event that is labelled as an error."""


class StrayLines(bytes):
    """Lines that belong to no field. Gateways drop bare error bodies into a stream."""


class Decoder:
    """Only CR and LF end a line, so text is never decoded here."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr or b"\r" in chunk:
            chunk = self._with_plain_newlines(chunk)
        if self._pending:
            # Only the new bytes are searched, or a huge event would take quadratic time.
            ends_event = b"\n\n" in chunk or (chunk[:1] == b"\n" and self._pending[-1:] == b"\n")
            if not ends_event:
                return self._hold(chunk)
            chunk = b"".join((self._pending, chunk))
            self._pending.clear()
        *blocks, rest = chunk.split(b"\n\n")
        payloads = []
        for block in blocks:
            if block[:6] == b"data: " and 10 not in block:
                payloads.append(block[6:])
            else:
                payloads += _read_block(block)
        return payloads + self._hold(rest) if rest else payloads

    def finish(self) -> list[bytes]:
        """The last event, if the stream ended without its blank line."""
        block = bytes(self._pending)
        self._pending.clear()
        return _read_block(block)

    def _hold(self, part: bytes) -> list[bytes]:
        self._pending += part
        if len(self._pending) > MAX_EVENT_BYTES:
            detail = f"One event was larger than {MAX_EVENT_BYTES // 2**20} MiB."
            raise UpstreamError(Failure(Cause.TOO_LARGE, detail))
        return self.finish() if self._pending in _UNFINISHED_DONE else []

    def _with_plain_newlines(self, chunk: bytes) -> bytes:
        if not chunk:
            return chunk
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        return chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _read_block(block: bytes) -> list[bytes]:
    event = b""
    data, errors, stray = [], [], []
    for line in block.removeprefix(codecs.BOM_UTF8).split(b"\n"):
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value.removeprefix(b" "))
        elif name == b"event":
            event = value.strip()
        elif name == b"error":
            errors.append(value)
        elif name not in _IGNORED_FIELDS:
            stray.append(line)
    payloads: list[bytes] = [StrayLines(b"\n".join(stray))] if stray else []
    payloads += map(ErrorPayload, errors)
    if data and event not in _KEEP_ALIVE_EVENTS:
        joined = b"\n".join(data)
        payloads.append(ErrorPayload(joined) if event == b"error" else joined)
    return payloads
