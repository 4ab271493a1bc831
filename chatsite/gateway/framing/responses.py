"""Responses: named and numbered events, and no [DONE]."""

from typing import Any

from chatsite.gateway.framing.base import Framer, Json, data_frame, exact_number
from chatsite.gateway.outputs import Token


class ResponsesFramer(Framer):
    id_prefix = "resp_"
    _events_sent = 0
    _item_type: str | None = None
    _finished_items: tuple[Json, ...] = ()

    def ending(self) -> bytes:
        return self._event(self._status(), response=self.whole())

    def whole(self) -> Json:
        status = self._status()
        return self._envelope(status) | {
            "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
            "usage": self._usage() if self.reports_usage else None,
        }

    def _opening(self) -> bytes:
        response = self._envelope("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def _delta(self, token: Token) -> bytes:
        if token.reasoning:
            return self._enter("reasoning") + self._part_event("reasoning_text.delta", delta=token.text)
        return self._enter("message") + self._part_event("output_text.delta", delta=token.text, logprobs=[])

    def _finish(self, reason: str) -> bytes:
        return self._enter("message") + self._close_item(self._status())

    def _enter(self, item_type: str) -> bytes:
        if self._item_type == item_type:
            return b""
        frames = self._close_item("completed") if self._item_type else b""
        self._item_type = item_type
        frames += self._item_event("output_item.added", self._item("in_progress", []))
        return frames + self._part_event("content_part.added", part=self._part())

    def _close_item(self, status: str) -> bytes:
        part = self._part()
        item = self._item(status, [part])
        frames = (
            self._part_event(f"{part['type']}.done", text=part["text"], logprobs=[])
            + self._part_event("content_part.done", part=part)
            + self._item_event("output_item.done", item)
        )
        self._finished_items += (item,)
        return frames

    def _part(self) -> Json:
        choice = self.choices[-1]
        if self._item_type == "reasoning":
            return {"type": "reasoning_text", "text": "".join(choice.reasoning)}
        return {"type": "output_text", "text": "".join(choice.answer), "annotations": []}

    def _item(self, status: str, content: list[Json]) -> Json:
        own: Json = {"summary": []} if self._item_type == "reasoning" else {"role": "assistant"}
        return {"id": self._item_id(), "type": self._item_type, "status": status, "content": content, **own}

    def _item_id(self) -> str:
        return self.call.id.replace(self.id_prefix, "rs_" if self._item_type == "reasoning" else "msg_")

    def _item_event(self, name: str, item: Json) -> bytes:
        return self._event(name, output_index=len(self._finished_items), item=item)

    def _part_event(self, name: str, **fields: Any) -> bytes:
        index = len(self._finished_items)
        return self._event(name, item_id=self._item_id(), output_index=index, content_index=0, **fields)

    def _event(self, name: str, **fields: Any) -> bytes:
        payload = {"type": f"response.{name}", "sequence_number": self._events_sent, **fields}
        self._events_sent += 1
        return f"event: response.{name}\n".encode() + data_frame(payload)

    def _status(self) -> str:
        return "incomplete" if self.choices[-1].finish_reason == "length" else "completed"

    def _envelope(self, status: str) -> Json:
        return {
            "id": self.call.id,
            "object": "response",
            "created_at": int(self.call.started_at),
            "model": self.call.model,
            "status": status,
            "output": self._finished_items,
            "error": None,
            "incomplete_details": None,
            "max_output_tokens": self.job.cap,
            "parallel_tool_calls": False,
            "tool_choice": "none",
            "tools": [],
            "usage": None,
        }

    def _usage(self) -> Json:
        call = self.call
        return {
            "input_tokens": call.prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": call.completion_tokens,
            "output_tokens_details": {"reasoning_tokens": call.reasoning_tokens},
            "total_tokens": call.prompt_tokens + call.completion_tokens,
            "cost_usd": exact_number(call.cost),
        }
