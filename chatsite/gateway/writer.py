"""The HTTP side of one call. Writing to a client that has left does nothing."""

import time
from collections.abc import Mapping
from typing import Any

import orjson
from aiohttp import web

from chatsite.gateway.account import CallRecord

STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache, no-transform",
    "X-Accel-Buffering": "no",
}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(
        body=orjson.dumps(body), status=status, headers=headers, content_type="application/json"
    )


class ResponseWriter:
    def __init__(self, request: web.Request, call: CallRecord, streaming: bool) -> None:
        self._request = request
        self._call = call
        self._streaming = streaming
        self.response = web.StreamResponse(headers=STREAM_HEADERS)

    async def send(self, frames: bytes) -> bool:
        """Whether the frames went to the client. The first call also sends the headers."""
        if not self._streaming or self._call.disconnected_at is not None:
            return False
        try:
            if not self.response.prepared:
                await self.response.prepare(self._request)
            if frames:
                await self.response.write(frames)
        except ConnectionError:
            self.note_disconnect()
            return False
        return True

    def note_disconnect(self) -> None:
        if self._call.disconnected_at is None and self._call.ended_at is None:
            self._call.disconnected_at = time.time()

    def cut(self) -> None:
        """Closes the connection in the middle of the HTTP body."""
        if self._request.transport is not None:
            self._request.transport.close()
