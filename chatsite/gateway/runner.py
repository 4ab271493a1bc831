"""Runs one accepted call: generates, meters, delivers, and fails where it was told to."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass

from aiohttp import web

from chatsite.gateway.account import CallRecord, CreditAccount
from chatsite.gateway.errors import ApiError
from chatsite.gateway.faults import Fault
from chatsite.gateway.framing.base import DONE, Framer, data_frame
from chatsite.gateway.outputs import EndOfOutput, ModelError, ModelOutput, Token
from chatsite.gateway.writer import ResponseWriter, json_response

# After the first frame xark passes on its upstream's errors untouched, in that upstream's language.
QUOTA_ERROR = {"message": "用户额度不足", "type": "new_api_error", "code": "insufficient_user_quota"}
UPSTREAM_ERROR = {"message": "上游服务暂时不可用", "type": "upstream_error", "code": "bad_response"}
LAST_WORDS = {
    "credit": data_frame({"error": QUOTA_ERROR}),
    "error": data_frame({"error": UPSTREAM_ERROR}),
    "garbage": b"data: <html><body>502 Bad Gateway\xff</body></html>\n\n",
    "done": DONE,
}

# The loop holds tasks weakly, and a generation outlives its request by the cancel lag.
_running: set[asyncio.Task[web.StreamResponse]] = set()


class CallAborted(Exception):
    """Ends the call early; the argument is the kind of fault."""


@dataclass
class CallRunner:
    account: CreditAccount
    call: CallRecord
    outputs: list[ModelOutput]
    framer: Framer
    writer: ResponseWriter
    stall: float
    fault: Fault | None

    async def serve(self) -> web.StreamResponse:
        self.account.open(self.call)
        task = asyncio.create_task(self._run())
        _running.add(task)
        task.add_done_callback(self._close)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self.writer.note_disconnect()
            if lag := self.framer.settings.cancel_lag:
                asyncio.get_running_loop().call_later(lag, task.cancel)
            else:
                task.cancel()
            raise

    def _close(self, task: asyncio.Task[web.StreamResponse]) -> None:
        _running.discard(task)
        self._end("cancelled")

    def _end(self, outcome: str) -> None:
        if self.call.outcome is None:
            self.call.outcome = outcome
            self.account.close(self.call)

    async def _run(self) -> web.StreamResponse:
        try:
            async with asyncio.timeout(self.framer.settings.timeout):
                return await self._generate()
        except CallAborted as aborted:
            return await self._break_off(str(aborted))
        except ModelError:
            return await self._break_off("error")
        except TimeoutError:
            return await self._break_off("timeout")

    async def _generate(self) -> web.StreamResponse:
        if self.stall:
            await asyncio.sleep(self.stall)
        for model_output in self.outputs[:-1]:
            await self.writer.send(self.framer.finish_choice(await self._relay(model_output)))
        return await self._complete(await self._relay(self.outputs[-1]))

    async def _relay(self, model_output: ModelOutput) -> str:
        await self.writer.send(self.framer.begin_choice())
        async with aclosing(model_output.tokens) as output:
            async for item in output:
                if isinstance(item, EndOfOutput):
                    return item.reason
                await self._deliver(item)
        raise ModelError("The model's output ended without a finish reason.")

    async def _deliver(self, token: Token) -> None:
        call, dropped = self.call, False
        if self.fault and call.completion_tokens >= (self.fault.after or 0):
            dropped = await self._strike()
        # A write can find the client gone before the server has cancelled the handler.
        if call.disconnected_at is not None and not self.framer.settings.cancel_lag:
            raise CallAborted("cancelled")
        if not self.account.charge(call, token.billed):
            raise CallAborted("credit")
        call.reasoning_tokens += token.reasoning
        frames = self.framer.token(token) if token.text else b""
        if not dropped and await self.writer.send(frames):
            call.delivered_tokens += token.billed

    async def _complete(self, reason: str) -> web.StreamResponse:
        # A fault placed past the end of a short reply strikes here.
        await self._strike()
        frames = self.framer.finish_choice(reason) + self.framer.ending()
        # The bill is final before the client can know that the call is over.
        self._end(reason)
        if self.framer.job.stream:
            await self.writer.send(frames)
            return self.writer.response
        if self.call.disconnected_at is None:
            self.call.delivered_tokens = self.call.completion_tokens
        return json_response(self.framer.whole())

    async def _strike(self) -> bool:
        """Lets the fault happen, once. Returns whether the next frame is to be dropped."""
        fault, self.fault = self.fault, None
        if fault is None or fault.kind == "gap":
            return fault is not None
        if fault.kind == "nousage":
            self.framer.reports_usage = False
            return False
        if fault.kind == "hang":
            await asyncio.Event().wait()
        raise CallAborted(fault.kind)

    async def _break_off(self, kind: str) -> web.StreamResponse:
        self._end(kind)
        if self.framer.job.stream:
            if kind in LAST_WORDS:
                await self.writer.send(LAST_WORDS[kind])
        elif kind != "cut":
            error = self._blocking_error(kind)
            return json_response(error.body(), error.status)
        if kind in ("cut", "timeout"):
            self.writer.cut()
        return self.writer.response

    def _blocking_error(self, kind: str) -> ApiError:
        if kind == "credit":
            return self.account.dialect.out_of_credit()
        return ApiError(504 if kind == "timeout" else 502, "upstream_error", f"The model failed: {kind}.")
