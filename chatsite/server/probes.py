"""/healthz and /metrics. They come before Django, so no host check, sign-in or redirect applies."""

import asyncio
import hmac
from typing import Any

import orjson
from django.conf import settings
from django.db import Error, connection
from django.http import HttpResponse

from chatsite import database
from chatsite.live.hub import hub
from chatsite.metering.jobs import beat
from chatsite.server.jobs import JOBS, failing

_PATIENCE_SECONDS = 2
_TEXT = "text/plain; charset=utf-8"


class Probes:
    def __init__(self, application: Any) -> None:
        self._application = application
        self._checking: asyncio.Task[bool] | None = None
        self._metrics = None
        if settings.CHATSITE.metrics_token:
            from chatsite.server.metrics import Metrics

            self._metrics = Metrics()
            JOBS.append((self._metrics.measure, 1.0))

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        path = scope["path"].removesuffix("/")
        if scope["type"] != "http" or path not in ("/healthz", "/metrics"):
            await self._application(scope, receive, send)
            return
        response = await (self._health() if path == "/healthz" else self._scrape(dict(scope["headers"])))
        response["Cache-Control"], response["Content-Length"] = "no-store", len(response.content)
        headers = [(name.encode(), value.encode()) for name, value in response.items()]
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        await send({"type": "http.response.body", "body": response.content})

    async def _health(self) -> HttpResponse:
        """Without Redis a worker still chats, so it should stay behind its load balancer."""
        parts = {"database": await self._database_works()}
        if settings.CHATSITE.redis_url:
            parts["redis"] = not hub.peers.is_failing
        can_serve = parts["database"] and hub.sending.is_accepting
        status = "unavailable" if not can_serve else "ok" if all(parts.values()) else "degraded"
        report = {"status": status} | {name: "ok" if works else "failing" for name, works in parts.items()}
        return HttpResponse(orjson.dumps(report), "application/json", 200 if can_serve else 503)

    async def _database_works(self) -> bool:
        # Callers share one query, since anyone may call. The heartbeat shows whether writes work too.
        if not self._checking or self._checking.done():
            self._checking = asyncio.create_task(_database_answers())
        done, _ = await asyncio.wait([self._checking], timeout=_PATIENCE_SECONDS)
        return bool(done) and done.pop().result() and beat not in failing

    async def _scrape(self, headers: dict[bytes, bytes]) -> HttpResponse:
        expected = settings.CHATSITE.metrics_token
        if not (self._metrics and expected):
            return HttpResponse("Metrics are off. Set CHATSITE_METRICS_TOKEN to turn them on.\n", _TEXT, 404)
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        is_right = hmac.compare_digest(token.strip(), expected.encode())
        if scheme.lower() != b"bearer" or not is_right:
            advice = "Send CHATSITE_METRICS_TOKEN as a bearer token.\n"
            return HttpResponse(advice, _TEXT, 401, headers={"WWW-Authenticate": "Bearer"})
        return HttpResponse(await database.run_aside(self._metrics.render), self._metrics.content_type)


async def _database_answers() -> bool:
    try:
        await database.run(_ask_database)
    except Error:
        return False
    return True


def _ask_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
