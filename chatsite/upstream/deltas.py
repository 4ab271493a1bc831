"""Turns raw deltas into clean events, with the reasoning kept apart from the answer."""

from .events import Event, Reasoning, Retracted, Text
from .text import storable
from .think_tags import Kind, LeadingTags, LoneClosingTag

MAX_REPLY_CHARACTERS = 2_000_000


class DeltaBuffer:
    """Collects deltas until `take` is called, so that the work is done once per read and not per token."""

    def __init__(self) -> None:
        self.answer_parts: list[str] = []
        """Append the answer's deltas here. The list is never replaced."""
        self.characters = 0
        """All that came, including what was dropped for being past the limit."""
        self.deltas = 0
        self._reasoning_characters = 0
        """Of those, the ones that came in a field for reasoning."""
        self._events: list[Event] = []
        self._tags: LeadingTags | None = LeadingTags()
        self._lone_tag: LoneClosingTag | None = LoneClosingTag()
        self._half_pairs: dict[Kind, str] = {}

    def add_reasoning(self, delta: str) -> None:
        self._close_answer_run()
        self.deltas += 1
        earlier = self.characters
        self._add(Reasoning, delta)
        self._reasoning_characters += self.characters - earlier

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
        if self._lone_tag and (found := self._lone_tag.find("", is_last=True)):
            self._separate_thoughts("", *found)
        self._events += [kind("\ufffd") for kind in self._half_pairs]
        self._half_pairs.clear()

    def _close_answer_run(self) -> None:
        if not self.answer_parts:
            return
        text = "".join(self.answer_parts)
        self.deltas += len(self.answer_parts)
        self.answer_parts.clear()
        if self._tags:
            text = self._read_leading_tags(self._tags, text)
        if self._lone_tag and (found := self._lone_tag.find(text)):
            self._separate_thoughts(text, *found)
        else:
            self._add(Text, text)

    def _read_leading_tags(self, tags: LeadingTags, text: str) -> str:
        """Returns the part that is answer."""
        thought, answer = tags.split(text)
        self._add(Reasoning, thought)
        if tags.closed:
            self._lone_tag = None
        if tags.passed:
            self._tags = None
        return answer

    def _separate_thoughts(self, text: str, thoughts: str, tag_end: int) -> None:
        if self._reasoning_characters and thoughts.strip():
            # The provider sets the reasoning apart itself, so this is all answer.
            self._lone_tag = None
            self._add(Text, text)
            return
        if self.characters > self._reasoning_characters:
            # Whoever ignores the retraction still reads all that the model wrote.
            self._add(Text, text[:tag_end])
            self._events.append(Retracted())
            self.characters = self._reasoning_characters
        self._tags = LeadingTags(closed=True)
        self._add(Reasoning, thoughts)
        self._add(Text, self._read_leading_tags(self._tags, text[tag_end:]))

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
