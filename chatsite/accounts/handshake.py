"""Checks where a socket's handshake comes from."""

from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest


def request_of(scope: Any) -> HttpRequest:
    """The handshake as Django sees any other request."""
    return ASGIRequest({**scope, "method": "GET", "query_string": b""}, BytesIO())


def foreign_origin(request: HttpRequest) -> str | None:
    """Why to refuse it, if a page of another site opened it. Only browsers send, and need, an Origin."""
    try:
        own = settings.CHATSITE.public_url or f"http://{request.get_host()}"
    except DisallowedHost:
        return "its Host is not localhost; set CHATSITE_PUBLIC_URL to serve other hosts"
    origin = request.headers.get("Origin", own)
    # Escaped, because the reason goes into a log and the response's status line.
    return None if origin.lower() == own.lower() else f"its Origin is {origin[:200]!a} and not {own}"
