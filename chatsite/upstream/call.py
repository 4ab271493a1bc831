"""One streamed request to a provider, from connecting to its ending."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field, replace

import aiohttp
import httpx
import orjson

from . import retries
from .bodies import PATHS, build_body, refused_field
from .chunk_readers import ChatReader, CompletionsReader
from .client import NETWORK_ERRORS, network_failure, read_error_body, send, status_failure
from .connection import ProviderConnection
from .endpoint import Endpoint, Request
from .errors import failure_from, failure_from_body, is_error, presentable
from .events import Cause, Ending, Event, Failure, Outcome, Waiting
from .profiles import Protocol
from .reader import Reader
from .responses_reader import ResponsesReader
from .values import Json, as_object, parse_or_none
from .watchdog import Watchdog

logger = logging.getLogger(__name__)

READERS: dict[Protocol, type[Reader]] = {
    Protocol.CHAT: ChatReader,
    Protocol.RESPONSES: ResponsesReader,
    Protocol.COMPLETIONS: CompletionsReader,
}
AFTER_ERROR_SECONDS = 1.0
"""How long usage may take to follow an error frame."""

_MAX_UNFRAMED_BYTES = 2**20
# httpx hands over at most this much at a time, so after such a read more is waiting.
_BACKLOG_BYTES = 2**14
_NO_SUCH_ROUTE = (404, 405)

_refused_fields: dict[tuple[str, Protocol, str], frozenset[str]] = {}


@dataclass(frozen=True, slots=True)
class _Rejection:
    """An attempt that ended before any stream began."""

    failure: Failure
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    is_lasting: bool = False


class Call:
    """`async for event in call.events()`, then read `outcome`. Cancel the task to stop.

    `deadline` bounds the whole call and `silence` the wait for any bytes, both in seconds.
    `pause` gives the seconds to wait before the next read.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        request: Request,
        *,
        deadline: float = 300,
        silence: float = 300,
        pause: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self.endpoint, self.request, self.outcome = endpoint, request, Outcome()
        self._watchdog = Watchdog(deadline, silence)
        self._pause = pause
        self._reader = READERS[endpoint.protocol](endpoint.profile, self.outcome)
        self._route = (endpoint.base_url, endpoint.protocol, request.model)
        self._refused_fields = _refused_fields.get(self._route, frozenset())
        self._retries_made = 0
        self._unframed = bytearray()
        self._is_event_stream = False

    async def events(self) -> AsyncGenerator[Event]:
        """Raises only CancelledError. A caller that leaves early must close it, as `aclosing` does."""
        try:
            while not self.outcome.ending:
                body = build_body(self.endpoint, self.request, self._refused_fields)
                async with ProviderConnection(self._mark_sent) as connection:
                    response = await self._send(connection, body)
                    if isinstance(response, httpx.Response):
                        for event in self._begin_stream(response):
                            yield event
                        interruption = None
                        with self._watchdog.watching(connection):
                            try:
                                async for data in response.aiter_raw():
                                    for event in self._read(connection, data):
                                        yield event
                                    # Reading a whole body to its end is cheaper than abandoning it.
                                    if self.outcome.ending and connection.is_leased():
                                        break
                            except NETWORK_ERRORS as error:
                                interruption = network_failure(error, connection, self.endpoint)
                        for event in [] if self.outcome.ending else self._finish_stream(interruption):
                            yield event
                        connection.may_reuse = self._may_reuse(response)
                        return
                if (wait := self._wait_before_retry(response, body)) is None:
                    self._end(Ending.FAILED, response.failure)
                else:
                    yield Waiting(wait, response.failure.cause)
                    await asyncio.sleep(wait)
        except Exception as error:
            logger.exception("A call to %s failed unexpectedly", self.endpoint.base_url)
            self._end(Ending.FAILED, Failure(Cause.PROVIDER_ERROR, f"Internal error: {type(error).__name__}"))

    async def _send(self, connection: ProviderConnection, body: Json) -> httpx.Response | _Rejection:
        url = self.endpoint.url(PATHS[self.endpoint.protocol])
        self._watchdog.note_activity()
        try:
            async with asyncio.timeout(self._watchdog.seconds_left()):
                response = await send(connection, self.endpoint, url, orjson.dumps(body))
        except TimeoutError:
            return _Rejection(self._watchdog.failure())
        except NETWORK_ERRORS as error:
            is_lasting = isinstance(error.__cause__, aiohttp.ClientSSLError)
            return _Rejection(network_failure(error, connection, self.endpoint), is_lasting=is_lasting)
        return response if response.is_success else await self._read_rejection(response)

    def _mark_sent(self) -> None:
        self.outcome.may_be_billed = True

    async def _read_rejection(self, response: httpx.Response) -> _Rejection:
        status, profile = response.status_code, self.endpoint.profile
        self.outcome.may_be_billed = retries.may_have_run(status)
        body = await read_error_body(response)
        failure = status_failure(response, body)
        self.outcome.failed_before_output = (
            status == 500 and failure.cause is not Cause.TIMEOUT and is_error(parse_or_none(body))
        )
        self.outcome.may_be_billed = retries.is_billable(status, failure.cause, profile)
        self.outcome.filtered = failure.cause is Cause.CONTENT_FILTER
        if failure.cause is Cause.PROVIDER_ERROR and (status in _NO_SUCH_ROUTE or response.is_redirect):
            failure = replace(failure, cause=Cause.NOT_EVENT_STREAM)
        return _Rejection(failure, status, response.headers)

    def _wait_before_retry(self, rejection: _Rejection, body: Json) -> float | None:
        """None if the request must not be sent again."""
        if self.outcome.may_be_billed or rejection.is_lasting:
            return None
        if rejection.status in (400, 422) and (name := refused_field(self.endpoint, body, rejection.failure)):
            self._refused_fields |= {name}
            return 0.0
        wait = retries.wait_before_retry(self._retries_made, rejection.headers)
        self._retries_made += 1
        is_worth_it = (
            retries.is_passing(rejection.status, rejection.failure.cause)
            and self._retries_made <= retries.MOST_RETRIES
            and wait <= min(retries.LONGEST_WAIT_SECONDS, self._watchdog.seconds_to_deadline())
        )
        return wait if is_worth_it else None

    def _begin_stream(self, response: httpx.Response) -> list[Event]:
        if self._refused_fields:
            _refused_fields[self._route] = self._refused_fields
        self._watchdog.note_activity()
        self._is_event_stream = "text/event-stream" in response.headers.get("content-type", "").lower()
        self._reader.identify({"id": response.headers.get("x-generation-id")})
        return self._reader.buffer.take()

    def _read(self, connection: ProviderConnection, data: bytes) -> list[Event]:
        if self.outcome.ending:
            return []
        self._watchdog.note_activity()
        reader = self._reader
        events = reader.feed(data)
        if not reader.frames:
            self._unframed += data[: _MAX_UNFRAMED_BYTES - len(self._unframed)]
        if reader.ending or (len(self._unframed) == _MAX_UNFRAMED_BYTES and not self._is_event_stream):
            return events + self._finish_stream(None)
        if reader.error:
            self._watchdog.end_within(AFTER_ERROR_SECONDS)
        elif reader.buffer.characters and len(data) < _BACKLOG_BYTES and (seconds := self._pause()) > 0:
            connection.rest(seconds)
        return events

    def _finish_stream(self, interruption: Failure | None) -> list[Event]:
        reader = self._reader
        if self._watchdog.has_fired:
            interruption = self._watchdog.failure()
        events = reader.finish(interruption)
        if reader.frames:
            self._end_as_read()
        else:
            self._end(Ending.FAILED, self._explain_missing_stream(interruption))
        return events + reader.buffer.take()

    def _may_reuse(self, response: httpx.Response) -> bool:
        """Servers often hang up after an error, and llama.cpp does so on the next request."""
        return self.outcome.ending is not Ending.FAILED and response.headers.get("server") != "llama.cpp"

    def _end_as_read(self) -> None:
        reader = self._reader
        if reader.error and reader.began_with_error and not (self.outcome.usage or reader.has_text()):
            self.outcome.may_be_billed = reader.error.cause not in retries.TURNED_AWAY
        if reader.ending is Ending.COMPLETE and self._used_the_whole_cap_unannounced():
            reader.ending = Ending.TRUNCATED
        self._end(reader.ending or Ending.FAILED, reader.failure)

    def _used_the_whole_cap_unannounced(self) -> bool:
        """llama.cpp ends a Responses stream with `completed` even at the cap."""
        output_tokens = self.outcome.usage.output_tokens if self.outcome.usage else None
        return (
            self.endpoint.protocol == Protocol.RESPONSES and output_tokens == self.request.max_output_tokens
        )

    def _explain_missing_stream(self, interruption: Failure | None) -> Failure | None:
        """The status was a success but no event came: the body is an error, a page or a blocking reply."""
        body = bytes(self._unframed)
        parsed = parse_or_none(body)
        if is_error(parsed):
            failure = failure_from(parsed)
            self.outcome.may_be_billed = failure.cause not in retries.TURNED_AWAY
            return failure
        if parsed is None and (self._is_event_stream or (interruption and not body)):
            return self._reader.failure
        self._reader.identify(as_object(parsed))
        self._reader.note_usage(parsed, is_final=True)
        seen = "JSON" if parsed is not None else repr(failure_from_body(body).detail) if body else "nothing"
        return Failure(Cause.NOT_EVENT_STREAM, f"Check the base URL. In place of an event stream came {seen}")

    def _end(self, ending: Ending, failure: Failure | None) -> None:
        self.outcome.ending = ending
        if failure:
            self.outcome.failure = presentable(failure, self.endpoint.api_key)
            self.outcome.filtered |= failure.cause is Cause.CONTENT_FILTER
