"""Generates replies through llama.cpp's native endpoints, which count every token as it comes."""

from collections.abc import AsyncGenerator
from typing import Any

import aiohttp
import orjson

from chatsite.gateway.errors import ApiError, context_exceeded
from chatsite.gateway.jobs import Job, Prompt
from chatsite.gateway.local.source import CONTEXT_LENGTH
from chatsite.gateway.outputs import EndOfOutput, ModelError, ModelOutput, Token

# Small models ramble at llama.cpp's own defaults.
SAMPLING = {"temperature": 0.4, "top_p": 0.9, "repeat_penalty": 1.1}
# No vocabulary averages this many characters a token, so a longer prompt is refused without tokenizing it.
MOST_CHARACTERS_PER_TOKEN = 32


class Llama:
    def __init__(self, address: str, key: str) -> None:
        self.context_length = CONTEXT_LENGTH
        self.session = aiohttp.ClientSession(
            address,
            headers={"Authorization": f"Bearer {key}"},
            # An idle connection would hold one of the server's few threads.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def learn_context_length(self) -> None:
        self.context_length = (await self._ask("GET", "/props"))["default_generation_settings"]["n_ctx"]

    async def model_output(self, job: Job, prompt: Prompt) -> ModelOutput:
        tokens = await self._tokenized(await self._rendered(prompt))
        room = self.context_length - len(tokens)
        if room < 1:
            raise context_exceeded(len(tokens), self.context_length)
        request = {
            "prompt": tokens,
            "n_predict": min(job.cap or room, room),
            "stop": job.stop,
            "stream": True,
        }
        return ModelOutput(len(tokens), self._generate(request | SAMPLING | job.sampling))

    async def _rendered(self, prompt: Prompt) -> str:
        if isinstance(prompt, str):
            return prompt
        messages = [
            {"role": turn.role.replace("developer", "system"), "content": turn.text} for turn in prompt
        ]
        return str((await self._ask("POST", "/apply-template", {"messages": messages}))["prompt"])

    async def _tokenized(self, text: str) -> list[int]:
        if len(text) > self.context_length * MOST_CHARACTERS_PER_TOKEN:
            raise context_exceeded(len(text) // MOST_CHARACTERS_PER_TOKEN, self.context_length)
        return list((await self._ask("POST", "/tokenize", {"content": text, "add_special": True}))["tokens"])

    async def _ask(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        try:
            async with self.session.request(method, path, json=body) as response:
                answer = await response.json()
        except aiohttp.ClientError as error:
            raise ApiError(503, "model_unavailable", f"The local model does not answer: {error}") from error
        if not response.ok:
            raise ApiError(400, "invalid_request", f"The local model refused: {answer['error']['message']}")
        return answer

    async def _generate(self, request: dict[str, Any]) -> AsyncGenerator[Token | EndOfOutput, None]:
        if self.session.closed:
            raise ModelError("The local model's process has ended.")
        counted = 0
        try:
            # Leaving this block closes the connection, which is what stops llama.cpp.
            async with self.session.post("/completion", json=request, read_bufsize=2**20) as response:
                async for line in response.content:
                    if not line.startswith(b"data: "):
                        continue
                    frame = orjson.loads(line.removeprefix(b"data: "))
                    if "error" in frame:
                        raise ModelError(frame["error"])
                    yield Token(frame["content"], billed=frame["tokens_predicted"] - counted)
                    counted = frame["tokens_predicted"]
                    if frame["stop"]:
                        yield EndOfOutput("length" if frame["stop_type"] == "limit" else "stop")
        except aiohttp.ClientError as error:
            raise ModelError(error) from error
