"""The reader for the Responses protocol: typed, numbered events and no `[DONE]`."""

from typing import Any

from .errors import failure_from, is_error
from .events import Cause, Ending, Failure, Outcome
from .profiles import Profile
from .reader import Reader
from .values import Json, as_object, as_objects, dig, first_given, parse_or_none

_TERMINATORS = ("response.completed", "response.incomplete", "response.failed")
_TOOL_CALLS = ("function_call", "custom_tool_call")
_REASONING_DELTAS = (
    "response.reasoning_text.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning.delta",
)


class ResponsesReader(Reader):
    def __init__(self, profile: Profile, outcome: Outcome) -> None:
        super().__init__(profile, outcome)
        self._next_number: int | None = None
        self._has_answer = False
        self._has_reasoning = False

    def read_frame(self, frame: Json, payload: bytes) -> None:
        kind = frame.get("type")
        if type(number := frame.get("sequence_number")) is int:
            expected, self._next_number = self._next_number, number + 1
            if number != expected and expected is not None:
                self._read_gap(frame, payload, f"Event {number} came where {expected} was due.")
                return
        if kind == "response.output_text.delta":
            self._add_answer(frame.get("delta"))
        elif kind in _REASONING_DELTAS:
            self._add_reasoning(frame.get("delta"))
        else:
            self._read_structure(kind, frame, payload)

    def read_done(self) -> None:
        self.read_end_of_body(None)

    def _read_gap(self, frame: Json, payload: bytes, detail: str) -> None:
        """Text after a hole would mislead, so the reply ends here, keeping any usage or error."""
        if frame.get("type") in _TERMINATORS:
            self._read_account(frame, payload)
        elif is_error(frame):
            self.note_error(failure_from(frame))
        self.fail(Failure(Cause.CUT_OFF, f"The stream lost a frame. {detail}"))

    def _read_structure(self, kind: Any, frame: Json, payload: bytes) -> None:
        self.identify(as_object(frame.get("response")))
        if kind in _TERMINATORS:
            self._read_account(frame, payload)
            self._read_terminator(kind, as_object(frame.get("response")))
        elif kind == "response.refusal.delta":
            self.outcome.refused = True
            self._add_answer(frame.get("delta"))
        elif kind == "response.output_text.annotation.added":
            self.outcome.citations.read_annotation(as_object(frame.get("annotation")))
        elif kind == "response.content_part.done":
            self.outcome.citations.read(as_object(frame.get("part")))
        elif kind == "response.output_item.done":
            self._read_item(as_object(frame.get("item")))
        elif kind == "response.reasoning_summary_part.added" and self._has_reasoning:
            self._add_reasoning("\n\n")
        elif kind == "response.error" or is_error(frame):
            self.note_error(failure_from(frame))

    def _read_account(self, frame: Json, payload: bytes) -> None:
        self.note_usage(dig(parse_or_none(payload), "response"), is_final=True)
        if error := dig(frame, "response.error"):
            self.note_error(failure_from(error))

    def _read_terminator(self, kind: str, response: Json) -> None:
        items = as_objects(response.get("output"))
        self._read_unstreamed(items)
        self.outcome.citations.read(response)
        for item in items:
            self._read_item(item)
        if kind == "response.failed" or response.get("status") == "failed":
            self.fail(Failure(Cause.PROVIDER_ERROR, "The response failed and gave no reason."))
            return
        if reason := dig(response, "incomplete_details.reason"):
            self.note_finish(str(reason))
        elif kind == "response.incomplete" or response.get("status") == "incomplete":
            self.is_truncated = True
        elif response.get("status") == "cancelled":
            self.note_finish("cancelled")
        self.end(Ending.TRUNCATED if self.is_truncated else Ending.COMPLETE)

    def _read_item(self, item: Json) -> None:
        self.outcome.called_tool |= item.get("type") in _TOOL_CALLS
        for part in as_objects(item.get("content")):
            self.outcome.citations.read(part)

    def _read_unstreamed(self, items: list[Json]) -> None:
        """Take from the final `output[]` whichever of reasoning and answer came in no delta."""
        wants_reasoning, wants_answer = not self._has_reasoning, not self._has_answer
        for item in items:
            parts = as_objects(item.get("content"))
            if item.get("type") == "reasoning" and wants_reasoning:
                for part in parts or as_objects(item.get("summary")):
                    self._add_reasoning(part.get("text"))
            elif item.get("type") == "message" and wants_answer:
                for part in parts:
                    self.outcome.refused |= part.get("type") == "refusal"
                    self._add_answer(first_given(part.get("text"), part.get("refusal")))

    def _add_answer(self, value: Any) -> None:
        if text := value if type(value) is str else self.as_text(value):
            self._has_answer = True
            self.buffer.answer_parts.append(text)

    def _add_reasoning(self, value: Any) -> None:
        if text := self.as_text(value):
            self._has_reasoning = True
            self.buffer.add_reasoning(text)
