"""WhiteNoise for an async stack."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

from asgiref.sync import markcoroutinefunction
from django.http import HttpRequest
from whitenoise.middleware import WhiteNoiseMiddleware


class AsyncWhiteNoise(WhiteNoiseMiddleware):  # type: ignore[misc]
    """The stock middleware sends every request through a thread, and warns on each file it serves."""

    sync_capable = False
    async_capable = True

    def __init__(self, get_response: Any) -> None:
        super().__init__(get_response)
        markcoroutinefunction(self)

    async def __call__(self, request: HttpRequest) -> Any:
        if static_file := self.files.get(request.path_info):
            response = self.serve(static_file, request)
            response.streaming_content = _asynchronously(response.streaming_content)
            return response
        return await self.get_response(request)


async def _asynchronously(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
