"""Turns raw deltas into clean events, with the reasoning kept apart from the answer."""

from .events import Event, Reasoning, Text
from .text import storable

MAX_REPLY_CHARACTERS = 2_000_000

_OPENING_TAGS = ("<think>", "<thinking>", "<thought>")
_LONGEST_LEAD = 64

Kind = type[Text] | type[Reasoning]


class DeltaBuffer:
    """Collects deltas until `take` is called, so that the work is done once per read and not per token."""

    def __init__(self) -> None:
        self.answer_parts: list[str] = []
        """Append the answer's deltas here. The list is never replaced."""
        self.characters = 0
        """All that came, including what was dropped for being past the limit."""
        self.deltas = 0
        self._events: list[Event] = []
        self._tags: _LeadingTags | None = _LeadingTags()
        self._half_pairs: dict[Kind, str] = {}

    def add_reasoning(self, delta: str) -> None:
        self._close_answer_run()
        self.deltas += 1
        self._add(Reasoning, delta)

    def add_event(self, event: Event) -> None:
        self._events.append(event)

    def take(self) -> list[Event]:
        self._close_answer_run()
        events, self._events = self._events, []
        return events

    def finish(self) -> None:
        """Release what was held back in case the next delta completed it."""
        self._close_answer_run()
        if self._tags:
            self._add(*self._tags.rest())
            self._tags = None
        self._events += [kind("\ufffd") for kind in self._half_pairs]
        self._half_pairs.clear()

    def _close_answer_run(self) -> None:
        if not self.answer_parts:
            return
        text = "".join(self.answer_parts)
        self.deltas += len(self.answer_parts)
        self.answer_parts.clear()
        if self._tags is None:
            self._add(Text, text)
            return
        for kind, piece in self._tags.split(text):
            self._add(kind, piece)
        if self._tags.passed:
            self._tags = None

    def _add(self, kind: Kind, text: str) -> None:
        if self._half_pairs:
            text = self._half_pairs.pop(kind, "") + text
        if "\ud800" <= text[-1:] <= "\udbff":
            self._half_pairs[kind], text = text[-1], text[:-1]
        text = storable(text)
        room = MAX_REPLY_CHARACTERS - self.characters
        self.characters += len(text)
        if text := text[: max(room, 0)]:
            if self._events and isinstance(last := self._events[-1], kind):
                last.text += text
            else:
                self._events.append(kind(text))


class _LeadingTags:
    """Finds a `<think>` block at the very start of an answer, however it is split."""

    def __init__(self) -> None:
        self.passed = False
        self._held = ""
        self._closing_tag = ""
        self._closed = False

    def split(self, delta: str) -> list[tuple[Kind, str]]:
        text, self._held = self._held + delta, ""
        if self._closed:
            return self._after(text)
        return self._inside(text) if self._closing_tag else self._before(text)

    def rest(self) -> tuple[Kind, str]:
        return (Reasoning if self._closing_tag else Text), self._held

    def _before(self, text: str) -> list[tuple[Kind, str]]:
        start = text.lstrip()
        if len(text) - len(start) <= _LONGEST_LEAD:
            for tag in _OPENING_TAGS:
                if start.startswith(tag):
                    self._closing_tag = "</" + tag[1:]
                    return self._inside(start[len(tag) :])
            if any(tag.startswith(start) for tag in _OPENING_TAGS):
                self._held = text
                return []
        self.passed = True
        return [(Text, text)]

    def _inside(self, text: str) -> list[tuple[Kind, str]]:
        thought, tag, answer = text.partition(self._closing_tag)
        if tag:
            self._closed = True
            return [(Reasoning, thought), *self._after(answer)]
        start = text.rfind("<")
        if start >= 0 and self._closing_tag.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        return [(Reasoning, thought)]

    def _after(self, text: str) -> list[tuple[Kind, str]]:
        text = text.lstrip()
        self.passed = bool(text)
        return [(Text, text)]
