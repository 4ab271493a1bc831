"""/healthz and /metrics. They come before Django, so no host check, sign-in or redirect applies."""

import asyncio
import hmac
from typing import Any, NamedTuple

import orjson
from django.conf import settings
from django.db import Error, connection

from chatsite import database
from chatsite.live.hub import hub
from chatsite.metering.jobs import beat
from chatsite.server.jobs import Job, failing

_PATIENCE_SECONDS = 2


class Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


class Probes:
    def __init__(self, application: Any) -> None:
        self._application = application
        self._checking: asyncio.Task[bool] | None = None
        self._metrics = None
        self.jobs: list[tuple[Job, float]] = []
        if settings.CHATSITE.metrics_token:
            from chatsite.server.metrics import Metrics

            self._metrics = Metrics()
            self.jobs.append((self._metrics.measure, 1.0))

    def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> Any:
        if scope["type"] == "http" and scope["path"].removesuffix("/") in ("/healthz", "/metrics"):
            return self._respond(scope, send)
        return self._application(scope, receive, send)

    async def _respond(self, scope: dict[str, Any], send: Any) -> None:
        is_health = scope["path"].startswith("/healthz")
        answer = await (self._health() if is_health else self._scrape(dict(scope["headers"])))
        headers = [(b"content-type", answer.content_type.encode()), (b"cache-control", b"no-store")]
        headers.append((b"content-length", b"%d" % len(answer.body)))
        if answer.status == 401:
            headers.append((b"www-authenticate", b"Bearer"))
        await send({"type": "http.response.start", "status": answer.status, "headers": headers})
        await send({"type": "http.response.body", "body": answer.body})

    async def _health(self) -> Answer:
        """Without Redis a worker still chats, so it should stay behind its load balancer."""
        parts = {"database": await self._database_works()}
        if settings.CHATSITE.redis_url:
            parts["redis"] = not hub.peers.is_failing
        can_serve = parts["database"] and hub.is_accepting
        status = "unavailable" if not can_serve else "ok" if all(parts.values()) else "degraded"
        report = {"status": status} | {name: "ok" if works else "failing" for name, works in parts.items()}
        return Answer(200 if can_serve else 503, orjson.dumps(report), "application/json")

    async def _database_works(self) -> bool:
        # Callers share one query, since anyone may call. The heartbeat shows whether writes work too.
        if not self._checking or self._checking.done():
            self._checking = asyncio.create_task(database.run(_database_answers))
        done, _ = await asyncio.wait([self._checking], timeout=_PATIENCE_SECONDS)
        return bool(done) and done.pop().result() and beat not in failing

    async def _scrape(self, headers: dict[bytes, bytes]) -> Answer:
        expected = settings.CHATSITE.metrics_token
        if not (self._metrics and expected):
            return Answer(404, b"Metrics are off. Set CHATSITE_METRICS_TOKEN to turn them on.\n")
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        is_right = hmac.compare_digest(token.strip(), expected.encode())
        if scheme.lower() != b"bearer" or not is_right:
            return Answer(401, b"Send CHATSITE_METRICS_TOKEN as a bearer token.\n")
        return Answer(200, await database.run_aside(self._metrics.render), self._metrics.content_type)


def _database_answers() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return False
    return True
