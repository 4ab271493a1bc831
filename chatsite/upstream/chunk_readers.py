"""Readers for the two protocols that send untyped chunks and end with `[DONE]`."""

from abc import abstractmethod
from typing import Any

from .errors import failure_from, is_error
from .events import Cause, Ending, Failure, Outcome
from .finish_reasons import Finish, classify
from .profiles import Profile
from .reader import Reader
from .usage import find_usage
from .values import Json, as_count, as_object, as_objects, dig, first_given, parse_or_none

_MOST_CHOICES = 1000


class ChunkReader(Reader):
    def __init__(self, profile: Profile, outcome: Outcome) -> None:
        super().__init__(profile, outcome)
        self.finished = False

    @abstractmethod
    def read_choice(self, choice: Json) -> None: ...

    def read_frame(self, frame: Json, payload: bytes) -> None:
        if not (self.outcome.generation_id and self.outcome.resolved_model):
            self.identify(frame)
        choices = frame.get("choices")
        if choices and type(choices) is list:
            for choice in choices:
                if type(choice) is dict:
                    self.read_choice(choice)
        if "citations" in frame or "search_results" in frame:
            self.outcome.citations.read(frame)
        if (not choices or "error" in frame or "x_groq" in frame) and is_error(frame):
            self.note_error(failure_from(dig(frame, "x_groq.error") or frame))
        if find_usage(frame) and self.note_usage(parse_or_none(payload), is_final=self.finished):
            self.usage_is_latest = True

    def read_finish(self, choice: Json) -> None:
        self.note_finish(str(choice["finish_reason"]))
        # OpenRouter passes the provider's own reason on beside its summary of it.
        self.outcome.filtered |= classify(str(choice.get("native_finish_reason"))) is Finish.FILTERED
        self.outcome.citations.read(as_object(choice.get("message")))
        if choice.get("error"):
            self.note_error(failure_from(choice))

    def read_done(self) -> None:
        if self.profile.ends_with == "both" and not self.finished:
            self.fail(Failure(Cause.CUT_OFF, "The stream ended without a finish reason."))
            return
        self.end(Ending.TRUNCATED if self.is_truncated else Ending.COMPLETE)
        if self.ending is not Ending.FAILED and self.usage_is_latest:
            self.outcome.usage_is_final = True

    def read_end_of_body(self, interruption: Failure | None) -> None:
        if self.finished and self.profile.ends_with == "either":
            self.read_done()
        else:
            super().read_end_of_body(interruption)


class ChatReader(ChunkReader):
    def read_choice(self, choice: Json) -> None:
        if choice.get("index"):
            return
        delta = choice.get("delta")
        if type(delta) is dict:
            content = delta.get("content")
            if type(content) is str and (len(delta) == 1 or (len(delta) == 2 and "role" in delta)):
                if content:
                    self.buffer.answer_parts.append(content)
                    self.usage_is_latest = False
            else:
                self._read_delta(delta)
        if choice.get("finish_reason"):
            self.finished = True
            self.read_finish(choice)

    def _read_delta(self, delta: Json) -> None:
        reasoning = first_given(delta.get("reasoning_content"), delta.get("reasoning"))
        if reasoning or reasoning == 0:
            self._add_reasoning(reasoning)
        elif details := delta.get("reasoning_details"):
            for detail in as_objects(details):
                self._add_reasoning(first_given(detail.get("text"), detail.get("summary")))
        content = delta.get("content")
        if type(content) is list:
            for part in as_objects(content):
                self._read_part(part)
        elif content is not None:
            self._add_answer(content)
        if refusal := delta.get("refusal"):
            self.outcome.refused = True
            self._add_answer(refusal)
        if delta.get("tool_calls") or delta.get("function_call"):
            self.outcome.called_tool = True
        if "annotations" in delta or "citations" in delta or "search_results" in delta:
            self.outcome.citations.read(delta)

    def _read_part(self, part: Json) -> None:
        if part.get("type") == "thinking":
            self._add_reasoning(part.get("thinking"))
        elif part.get("type") == "reasoning":
            self._add_reasoning(first_given(part.get("text"), part.get("summary")))
        else:
            self._add_answer(part.get("text"))
            self.outcome.citations.read(part)

    def _add_answer(self, value: Any) -> None:
        if text := self.as_text(value):
            self.buffer.answer_parts.append(text)
            self.usage_is_latest = False

    def _add_reasoning(self, value: Any) -> None:
        for piece in [part.get("text") for part in as_objects(value)] if type(value) is list else (value,):
            if text := self.as_text(piece):
                self.buffer.add_reasoning(text)
                self.usage_is_latest = False


class CompletionsReader(ChunkReader):
    """Choices come out in order of index, a blank line apart, even if their frames are interleaved."""

    def __init__(self, profile: Profile, outcome: Outcome) -> None:
        super().__init__(profile, outcome)
        self._current = 0
        self._waiting: dict[int, list[str]] = {}
        self._finished_indexes: set[int] = set()

    def read_choice(self, choice: Json) -> None:
        index = (as_count(choice["index"]) or 0) if choice.get("index") else 0
        if index >= _MOST_CHOICES:
            return
        text = choice.get("text")
        if not text or type(text) is not str:
            text = self.as_text(text) or self.as_text(dig(choice, "delta.content"))
        if text:
            self._add(index, text)
        if choice.get("finish_reason"):
            self._finished_indexes.add(index)
            self.read_finish(choice)
        if self._finished_indexes:
            while self._current in self._finished_indexes and self._current + 1 in self._waiting:
                self._move_to(self._current + 1)
            self.finished = self._finished_indexes >= {self._current, *self._waiting}

    def end(self, ending: Ending) -> None:
        self._release_waiting()
        super().end(ending)

    def fail(self, symptom: Failure) -> None:
        self._release_waiting()
        super().fail(symptom)

    def _add(self, index: int, text: str) -> None:
        self.usage_is_latest = False
        if index <= self._current:
            self.buffer.answer_parts.append(text)
        else:
            self.buffer.characters += len(text)
            self._waiting.setdefault(index, []).append(text)

    def _move_to(self, index: int) -> None:
        text = "".join(self._waiting.pop(index))
        self.buffer.characters -= len(text)
        self.buffer.answer_parts += ("\n\n", text)
        self._current = index

    def _release_waiting(self) -> None:
        for index in sorted(self._waiting):
            self._move_to(index)
