"""One streamed request to a provider, from connecting to its ending."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import aiohttp
import httpx
import orjson

from . import retries
from .bodies import PATHS, build_body, refused_field
from .chunk_readers import ChatReader, CompletionsReader
from .client import NETWORK_ERRORS, network_failure, read_refusal, send
from .endpoint import Endpoint, Request
from .errors import failure_from, failure_from_body, is_error, presentable
from .events import Cause, Ending, Event, Failure, Outcome, Waiting
from .profiles import Protocol
from .reader import Reader
from .responses_reader import ResponsesReader
from .values import as_object, parse_or_none
from .wire import Wire

logger = logging.getLogger(__name__)

READERS: dict[Protocol, type[Reader]] = {
    Protocol.CHAT: ChatReader,
    Protocol.RESPONSES: ResponsesReader,
    Protocol.COMPLETIONS: CompletionsReader,
}
AFTER_ERROR_SECONDS = 1.0
"""How long usage may take to follow an error frame."""

_MAX_UNFRAMED_BYTES = 2**20
_BACKLOG_BYTES = 2**16
_NO_SUCH_ROUTE = (404, 405)

_refused_fields: dict[tuple[str, Protocol, str], frozenset[str]] = {}


@dataclass(frozen=True, slots=True)
class _Refusal:
    """An attempt that ended before any stream began."""

    failure: Failure
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    is_lasting: bool = False


class Call:
    """Run it in a task of its own, and cancel that task to stop.

    `on_events` and `pause` are mostly called from the socket's callback, outside that task, and never
    after it has been cancelled. `pause` gives the seconds to wait before the next read.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        request: Request,
        on_events: Callable[[list[Event]], None],
        *,
        deadline: float = 300,
        pause: Callable[[], float] = lambda: 0.0,
    ) -> None:
        self.endpoint = endpoint
        self.request = request
        self.outcome = Outcome()
        self._on_events = on_events
        self._deadline = deadline
        self._pause = pause
        self._reader = READERS[endpoint.protocol](endpoint.profile, self.outcome)
        self._wire: Wire
        self._unframed = bytearray()
        self._is_event_stream = False
        self._error_timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        """Raises only CancelledError. Every other ending is in `outcome`."""
        try:
            await self._run_until_deadline()
        except Exception as error:
            logger.exception("A call to %s failed unexpectedly", self.endpoint.base_url)
            self._end(Ending.FAILED, Failure(Cause.PROVIDER_ERROR, f"Internal error: {type(error).__name__}"))

    async def _run_until_deadline(self) -> None:
        try:
            async with asyncio.timeout(self._deadline) as timeout:
                refusal = await self._attempt_with_retries(timeout.when() or 0)
        except TimeoutError:
            self._finish_stream(Failure(Cause.TIMEOUT, f"The reply did not end within {self._deadline:g} s."))
        else:
            if refusal:
                self._end(Ending.FAILED, refusal.failure)

    async def _attempt_with_retries(self, ends_at: float) -> _Refusal | None:
        memory = (self.endpoint.base_url, self.endpoint.protocol, self.request.model)
        refused = _refused_fields.get(memory, frozenset())
        retries_made = 0
        while True:
            body = build_body(self.endpoint, self.request, refused)
            refusal = await self._attempt(orjson.dumps(body))
            if refusal is None:
                if refused:
                    _refused_fields[memory] = refused
                return None
            if self.outcome.may_be_billed:
                return refusal
            if refusal.status in (400, 422) and (name := refused_field(self.endpoint, body, refusal.failure)):
                refused, wait = refused | {name}, 0.0
            else:
                wait = retries.wait_before_retry(retries_made, refusal.headers)
                retries_made += 1
                if not _worth_retrying(refusal, retries_made, wait, ends_at):
                    return refusal
            self._on_events([Waiting(wait, refusal.failure.cause)])
            await asyncio.sleep(wait)

    async def _attempt(self, body: bytes) -> _Refusal | None:
        wire = self._wire = Wire(self._mark_sent)
        may_reuse = False
        try:
            try:
                response = await send(
                    wire, self.endpoint, self.endpoint.url(PATHS[self.endpoint.protocol]), body
                )
            except NETWORK_ERRORS as error:
                is_lasting = isinstance(error.__cause__, aiohttp.ClientSSLError)
                return _Refusal(network_failure(error, wire, self.endpoint), is_lasting=is_lasting)
            if not response.is_success:
                return await self._read_refusal(response)
            await self._read_stream(response)
            is_whole = self.outcome.ending is not Ending.FAILED
            # llama.cpp promises to keep the connection alive, then hangs up on the next request.
            may_reuse = is_whole and response.headers.get("server") != "llama.cpp"
            return None
        finally:
            # Servers often hang up after an error, and a retry must not race that.
            wire.close(reuse=may_reuse)
            if self._error_timer:
                self._error_timer.cancel()
            if not may_reuse:
                # The loop closes an aborted socket on its next turn. A second cancel cannot skip that.
                await asyncio.sleep(0)

    def _mark_sent(self) -> None:
        self.outcome.may_be_billed = True

    async def _read_refusal(self, response: httpx.Response) -> _Refusal:
        status, profile = response.status_code, self.endpoint.profile
        self.outcome.may_be_billed = retries.may_have_run(status)
        failure = await read_refusal(self._wire, response)
        self.outcome.may_be_billed = retries.is_billable(status, failure.cause, profile)
        self.outcome.filtered = failure.cause is Cause.CONTENT_FILTER
        if failure.cause is Cause.PROVIDER_ERROR and (status in _NO_SUCH_ROUTE or response.is_redirect):
            failure = replace(failure, cause=Cause.NOT_EVENT_STREAM)
        return _Refusal(failure, status, response.headers)

    async def _read_stream(self, response: httpx.Response) -> None:
        self._is_event_stream = "text/event-stream" in response.headers.get("content-type", "").lower()
        self._reader.identify({"id": response.headers.get("x-generation-id")})
        self._emit(self._reader.buffer.take())
        interruption = None
        try:
            await self._wire.read(self._read_bytes)
        except NETWORK_ERRORS as error:
            interruption = network_failure(error, self._wire, self.endpoint)
        self._finish_stream(interruption)

    def _read_bytes(self, data: bytes) -> bool:
        """Returns whether there is nothing more to wait for."""
        reader = self._reader
        self._emit(reader.feed(data))
        if reader.ending:
            return True
        if reader.error and not self._error_timer:
            self._error_timer = asyncio.get_running_loop().call_later(
                AFTER_ERROR_SECONDS, self._wire.stop_reading
            )
        if not reader.frames:
            self._unframed += data[: _MAX_UNFRAMED_BYTES - len(self._unframed)]
            return len(self._unframed) == _MAX_UNFRAMED_BYTES and not self._is_event_stream
        if reader.buffer.characters and len(data) < _BACKLOG_BYTES and (seconds := self._pause()) > 0:
            self._wire.rest(seconds)
        return False

    def _emit(self, events: list[Event]) -> None:
        if self._reader.ending and self._reader.frames:
            self._end_as_read()
        if events:
            self._on_events(events)

    def _finish_stream(self, interruption: Failure | None) -> None:
        if self.outcome.ending:
            return
        self._emit(self._reader.finish(interruption))
        if not self._reader.frames:
            self._end(Ending.FAILED, self._explain_missing_stream(interruption))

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
        self._emit(self._reader.buffer.take())
        seen = "JSON" if parsed is not None else repr(failure_from_body(body).detail) if body else "nothing"
        return Failure(Cause.NOT_EVENT_STREAM, f"Check the base URL. In place of an event stream came {seen}")

    def _end(self, ending: Ending, failure: Failure | None) -> None:
        self.outcome.ending = ending
        if failure:
            self.outcome.failure = presentable(failure, self.endpoint.api_key)
            self.outcome.filtered |= failure.cause is Cause.CONTENT_FILTER


def _worth_retrying(refusal: _Refusal, retry_number: int, wait: float, ends_at: float) -> bool:
    time_left = ends_at - asyncio.get_running_loop().time()
    return (
        retries.is_passing(refusal.status, refusal.failure.cause)
        and not refusal.is_lasting
        and retry_number <= retries.MOST_RETRIES
        and wait <= min(retries.LONGEST_WAIT_SECONDS, time_left)
    )
