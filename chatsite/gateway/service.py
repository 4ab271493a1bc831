"""The gateway's state, and the path from a request to a generation."""

import asyncio
import random
import secrets
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import orjson
from aiohttp import web

from chatsite.gateway import scripted
from chatsite.gateway.account import CallRecord, CreditAccount
from chatsite.gateway.dialects import Dialect
from chatsite.gateway.directives import Directives, question_and_earlier_turns, read_directives
from chatsite.gateway.errors import ApiError
from chatsite.gateway.faults import Fault
from chatsite.gateway.framing import framer_for
from chatsite.gateway.jobs import Job, Prompt, read_job, require_strict_turns
from chatsite.gateway.local.model import MODEL_ID, LocalModel
from chatsite.gateway.local.source import ModelSource
from chatsite.gateway.outputs import ModelOutput
from chatsite.gateway.runner import CallRunner
from chatsite.gateway.settings import GatewaySettings, checked_balance
from chatsite.gateway.writer import ResponseWriter

REQUESTS_KEPT = 20
REFUSALS_KEPT = 1000
NOT_A_STREAM = "<!doctype html><title>Welcome</title><p>This is a web page, not an API."


async def json_object(request: web.Request) -> dict[str, Any]:
    try:
        body = orjson.loads(await request.read())
    except orjson.JSONDecodeError as error:
        raise ApiError(400, "invalid_json", f"The request body is not valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise ApiError(400, "invalid_json", "The request body must be a JSON object.")
    return body


class Gateway:
    def __init__(self, dialect: Dialect, local_source: ModelSource | None, read_only: bool) -> None:
        self.local = LocalModel(local_source) if local_source else None
        self.dialect = dialect
        self.read_only = read_only
        self.settings = GatewaySettings(cancel_lag=dialect.cancel_lag)
        self.account = CreditAccount(dialect)
        self.requests: deque[dict[str, Any]] = deque(maxlen=0 if read_only else REQUESTS_KEPT)
        self.refusals: deque[dict[str, Any]] = deque(maxlen=REFUSALS_KEPT)
        self._chance = random.Random(0)

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Applies all of the changes, or none."""
        settings = self.settings.changed({name: changes[name] for name in changes if name != "balance"})
        if "balance" in changes:
            self.account.set_balance(checked_balance(changes["balance"]))
        self.settings = settings

    async def answer(self, protocol: str, request: web.Request) -> web.StreamResponse:
        body = await json_object(request)
        self.requests.append({"path": request.path, "body": orjson.Fragment(await request.read())})
        job, settings = read_job(protocol, body), self.settings
        directives = [self._directives(job, prompt) for prompt in job.prompts]
        outputs = [await self._model_output(job, *pair) for pair in zip(job.prompts, directives, strict=True)]
        stall = settings.stall if directives[0].stall is None else directives[0].stall
        fault = directives[0].fault or self._configured_fault()
        if fault is not None and fault.after is None:
            await asyncio.sleep(stall)
            return self._refuse(fault)
        framer = framer_for(self.dialect, protocol)
        call = CallRecord(
            id=framer.id_prefix + secrets.token_hex(12),
            model=job.model,
            protocol=protocol,
            request_bytes=len(await request.read()),
            cap=job.cap,
            prompt_tokens=sum(model_output.prompt_tokens for model_output in outputs),
        )
        writer = ResponseWriter(request, call, job.stream)
        return await CallRunner(
            self.account, call, outputs, framer(job, call, settings), writer, stall, fault
        ).serve()

    def _directives(self, job: Job, prompt: Prompt) -> Directives:
        if job.model not in scripted.MODEL_IDS:
            return Directives()
        return read_directives(question_and_earlier_turns(prompt)[0])

    async def _model_output(self, job: Job, prompt: Prompt, directives: Directives) -> ModelOutput:
        if self.settings.strict_turns:
            require_strict_turns(prompt)
        if job.model in scripted.MODEL_IDS:
            return scripted.model_output(job, prompt, directives, self.settings)
        if job.model == MODEL_ID and self.local:
            return await self.local.model_output(job, prompt, self.settings.timeout)
        raise ApiError(404, "model_not_found", f"The model '{job.model[:100]}' does not exist.", "model")

    def _configured_fault(self) -> Fault | None:
        settings = self.settings
        if settings.next_faults:
            self.settings = replace(settings, next_faults=settings.next_faults[1:])
            return Fault.parse(settings.next_faults[0]) if settings.next_faults[0] else None
        if settings.fault and self._chance.random() < settings.fault_rate:
            return Fault.parse(settings.fault)
        return None

    def _refuse(self, fault: Fault) -> web.Response:
        if fault.kind == "html":
            return web.Response(text=NOT_A_STREAM, content_type="text/html")
        raise fault.refusal(self.dialect, self.settings.retry_after)


GATEWAY = web.AppKey("gateway", Gateway)
