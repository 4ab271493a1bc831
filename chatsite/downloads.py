"""Sends a file that is written piece by piece, so that its size costs no memory."""

from collections.abc import AsyncIterator, Iterator

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import compress_sequence

from chatsite import database


def download(
    request: HttpRequest, pieces: Iterator[bytes], name: str, content_type: str
) -> StreamingHttpResponse:
    """Each piece may be made on another thread, so no cursor can stay open from one to the next."""
    headers = {"Content-Disposition": content_disposition_header(True, name), "Vary": "Accept-Encoding"}
    # Django's middleware would compress on the event loop, and each piece as a gzip file of its own.
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        pieces, headers["Content-Encoding"] = compress_sequence(pieces), "gzip"
    return StreamingHttpResponse(_off_the_loop(pieces), content_type, headers=headers)


async def _off_the_loop(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (piece := await database.run_aside(lambda: next(pieces, None))) is not None:
        yield piece
