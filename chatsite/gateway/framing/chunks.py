"""Chat and legacy completions: untyped chunks, then [DONE]."""

from abc import abstractmethod
from typing import ClassVar

from chatsite.gateway.dialects import GENMUX
from chatsite.gateway.framing.base import DONE, Choice, Framer, Json, data_frame, exact_number
from chatsite.gateway.outputs import Token


class ChunkFramer(Framer):
    chunk_object: ClassVar[str]
    whole_object: ClassVar[str]

    def ending(self) -> bytes:
        return self._usage_frame() + DONE if self.job.include_usage and self.reports_usage else DONE

    def whole(self) -> Json:
        choices = [
            {"index": choice.index, **self._whole_choice(choice), "finish_reason": choice.finish_reason}
            for choice in self.choices
        ]
        return self._envelope(self.whole_object, choices) | self._usage_field()

    @abstractmethod
    def _whole_choice(self, choice: Choice) -> Json: ...

    def _envelope(self, kind: str, choices: list[Json]) -> Json:
        call = self.call
        created = int(call.started_at)
        return {"id": call.id, "object": kind, "created": created, "model": call.model, "choices": choices}

    def _chunk(self, content: Json, reason: str | None = None, extra: Json | None = None) -> bytes:
        choice = {"index": self.choices[-1].index, **content, "finish_reason": reason}
        return data_frame(self._envelope(self.chunk_object, [choice]) | (extra or self._no_usage_yet()))

    def _no_usage_yet(self) -> Json:
        return {"usage": None} if self.job.include_usage else {}

    def _usage_frame(self) -> bytes:
        return data_frame(self._envelope(self.chunk_object, []) | self._usage_field())

    def _usage_field(self) -> Json:
        return {"usage": self.call.token_counts() | self._usage_extras()} if self.reports_usage else {}

    def _usage_extras(self) -> Json:
        reasoning = self.call.reasoning_tokens
        details = {"completion_tokens_details": {"reasoning_tokens": reasoning}} if reasoning else {}
        return details | {"cost_usd": exact_number(self.call.cost)}


class ChatFramer(ChunkFramer):
    id_prefix = "chatcmpl-"
    chunk_object = "chat.completion.chunk"
    whole_object = "chat.completion"

    def _opening(self) -> bytes:
        return self._chunk({"delta": {"role": "assistant"}})

    def _delta(self, token: Token) -> bytes:
        return self._chunk({"delta": {"reasoning_content" if token.reasoning else "content": token.text}})

    def _finish(self, reason: str) -> bytes:
        return self._chunk({"delta": {}}, reason)

    def _whole_choice(self, choice: Choice) -> Json:
        reasoning = {"reasoning_content": "".join(choice.reasoning)} if choice.reasoning else {}
        return {"message": {"role": "assistant", "content": "".join(choice.answer), **reasoning}}


class GenmuxFramer(ChatFramer):
    """No role frame, reasoning unmarked in the content, and usage unasked on the last frame."""

    id_prefix = "gnx_"

    def token(self, token: Token) -> bytes:
        return super().token(Token(token.text))

    def ending(self) -> bytes:
        return self._usage_frame() + DONE if self.settings.bare_usage and self.reports_usage else DONE

    def _opening(self) -> bytes:
        return b""

    def _finish(self, reason: str) -> bytes:
        return self._chunk({"delta": {}}, reason, None if self.settings.bare_usage else self._usage_field())

    def _no_usage_yet(self) -> Json:
        return {}

    def _usage_extras(self) -> Json:
        source = "estimated" if self.job.stream else "metered"
        return {"cost": exact_number(self.call.cost, GENMUX.cost_unit), "cost_source": source}


class CompletionsFramer(ChunkFramer):
    id_prefix = "cmpl-"
    chunk_object = whole_object = "text_completion"

    def token(self, token: Token) -> bytes:
        return super().token(Token(token.text))

    def _opening(self) -> bytes:
        prompt = self.job.prompts[self.choices[-1].index]
        return self.token(Token(str(prompt))) if self.job.echo else b""

    def _delta(self, token: Token) -> bytes:
        return self._chunk({"text": token.text, "logprobs": None})

    def _finish(self, reason: str) -> bytes:
        return self._chunk({"text": "", "logprobs": None}, reason)

    def _whole_choice(self, choice: Choice) -> Json:
        return {"text": "".join(choice.answer), "logprobs": None}
