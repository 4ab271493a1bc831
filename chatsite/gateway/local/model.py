"""The gateway's side of the local model: starts its process, follows its status, and restarts it."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any

from chatsite.gateway.errors import ApiError
from chatsite.gateway.jobs import Job, Prompt
from chatsite.gateway.lifeline import child_options, module_command
from chatsite.gateway.local.llama import Llama
from chatsite.gateway.local.source import CONTEXT_LENGTH, ModelSource
from chatsite.gateway.outputs import ModelOutput

MODEL_ID = "local"
STARTS_BEFORE_GIVING_UP = 3
SECONDS_BETWEEN_ATTEMPTS = 30


class LocalModel:
    def __init__(self, source: ModelSource) -> None:
        self._source = source
        self._llama: Llama | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._decided = asyncio.Event()
        self._next_attempt = 0.0
        self._set_status("idle", "It is prepared on first use")

    def describe(self) -> dict[str, Any]:
        window = self._llama.context_length if self._llama else CONTEXT_LENGTH
        return {"id": MODEL_ID, "name": self._source.name, "context_length": window, "status": self._status}

    def prepare(self) -> None:
        if (self._supervisor is None or self._supervisor.done()) and time.monotonic() >= self._next_attempt:
            self._begin_start()
            self._supervisor = asyncio.create_task(self._supervise())

    async def model_output(self, job: Job, prompt: Prompt, patience: float) -> ModelOutput:
        self.prepare()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._decided.wait(), patience)
        if self._llama is None:
            message = f"The local model is not available. {self._status['detail']}"
            raise ApiError(503, "model_unavailable", message, "model")
        return await self._llama.model_output(job, prompt)

    def _set_status(self, state: str, detail: str) -> None:
        self._status: dict[str, Any] = {"state": state, "progress": 0.0, "detail": detail}

    def _begin_start(self) -> None:
        self._decided.clear()
        self._set_status("loading", "Starting")

    async def _supervise(self) -> None:
        for _ in range(STARTS_BEFORE_GIVING_UP):
            self._begin_start()
            exit_code = await self._run_worker()
            if self._status["state"] != "ready":
                break
        if self._status["state"] != "failed":
            self._set_status("failed", f"Its process ended with exit code {exit_code}.")
        self._next_attempt = time.monotonic() + SECONDS_BETWEEN_ATTEMPTS
        self._decided.set()

    async def _run_worker(self) -> int:
        command = module_command("chatsite.gateway.local.worker", self._source.text)
        worker = await asyncio.create_subprocess_exec(
            *command, stdout=asyncio.subprocess.PIPE, **child_options()
        )
        assert worker.stdin and worker.stdout
        try:
            async for line in worker.stdout:
                await self._follow(json.loads(line))
        except ApiError as error:
            self._set_status("failed", str(error))
        finally:
            worker.stdin.close()
            await self._forget_server()
        return await worker.wait()

    async def _follow(self, news: dict[str, Any]) -> None:
        if "address" in news:
            self._llama = Llama(news["address"], news["key"])
            await self._llama.learn_context_length()
            self._decided.set()
        self._status = news["status"]

    async def _forget_server(self) -> None:
        llama, self._llama = self._llama, None
        self._decided.clear()
        if llama:
            await llama.session.close()
