"""Finds the reasoning that a model writes into its answer, however the text is split."""

import io
import re

from .events import Reasoning, Text

Kind = type[Text] | type[Reasoning]

_OPENING_TAGS = ("<think>", "<thinking>", "<thought>")
_LONGEST_LEAD = 64

# With enough of what follows to judge it by.
_CLOSING_TAG = re.compile(r"(</(think|thinking|thought)>)(?=( {0,2}[^ ]?))")
_LONGEST_UNDECIDED = len("</thinking>  ")
_MOST_MENTIONS = 20
_FENCE = re.compile(r"^[ \t>]*(?:(?:[-+*]|\d+[.)]) +)?(`{3,}+(?!.*`)|~{3,})(.*)", re.MULTILINE)
_CODE_SPAN = re.compile(r"(?<!`)(`+)[^`].*?(?<!`)\1(?!`)")
_AFTER_A_SENTENCE = re.compile(r"(?:\A|\n|[.!?…。！？][\"”)）*]{0,2}) {0,3}\Z")
_AFTER_A_WORD = re.compile(r"[\w$)\]}%]\Z")
_STARTS_AN_ANSWER = re.compile(r"[^\s.,;:!?)\]}'’”，。、；：！？）」]")


class LeadingTags:
    """Finds a `<think>` block at the very start of an answer, however it is split."""

    def __init__(self, *, closed: bool = False) -> None:
        self.passed = False
        self.closed = closed
        self._held = ""
        self._closing_tag = ""

    def split(self, delta: str) -> tuple[str, str]:
        """Into reasoning and answer."""
        text, self._held = self._held + delta, ""
        if self.closed:
            return "", self._after(text)
        return self._inside(text) if self._closing_tag else self._before(text)

    def rest(self) -> tuple[Kind, str]:
        return (Reasoning if self._closing_tag else Text), self._held

    def _before(self, text: str) -> tuple[str, str]:
        start = text.lstrip()
        if len(text) - len(start) <= _LONGEST_LEAD:
            for tag in _OPENING_TAGS:
                if start.startswith(tag):
                    self._closing_tag = "</" + tag[1:]
                    return self._inside(start[len(tag) :])
            if any(tag.startswith(start) for tag in _OPENING_TAGS):
                self._held = text
                return "", ""
        self.passed = True
        return "", text

    def _inside(self, text: str) -> tuple[str, str]:
        thought, tag, answer = text.partition(self._closing_tag)
        if tag:
            self.closed = True
            return thought, self._after(answer)
        start = text.rfind("<")
        if start >= 0 and self._closing_tag.startswith(text[start:]):
            thought, self._held = text[:start], text[start:]
        return thought, ""

    def _after(self, text: str) -> str:
        text = text.lstrip()
        self.passed = bool(text)
        return text


class LoneClosingTag:
    """Finds the `</think>` of a model whose opening tag was part of its prompt. It holds nothing back."""

    def __init__(self) -> None:
        self._seen = io.StringIO()
        self._undecided = ""
        self._mentions = 0

    def find(self, delta: str, *, is_last: bool = False) -> tuple[str, int] | None:
        """The thoughts from the start of the answer, and where in `delta` their tag ends."""
        self._seen.write(delta)
        if not (self._undecided or "<" in delta):
            return None
        text, self._undecided = self._undecided + delta, ""
        judged = 0
        for found in _CLOSING_TAG.finditer(text):
            after = found[3]
            if self._mentions == _MOST_MENTIONS or not (is_last or after.strip(" ")):
                break
            seen = self._seen.getvalue()
            before = seen[: len(seen) - len(text) + found.start()]
            if _ends_thoughts(before, found[2], after):
                return before, max(0, found.end() - len(text) + len(delta))
            self._mentions += 1
            judged = found.end()
        if (start := text.rfind("<", max(judged, len(text) - _LONGEST_UNDECIDED))) >= 0:
            self._undecided = text[start:]
        return None


def _ends_thoughts(before: str, name: str, after: str) -> bool:
    """A tag that is code, is one of a pair, or is part of a sentence is only being mentioned."""
    is_paired = before.count(f"<{name}>") > before.count(f"</{name}>")
    is_all_there_is = not (before.strip() or after.strip(" "))
    if is_paired or is_all_there_is or before.rstrip().endswith((":", "：")) or _is_in_code(before):
        return False
    ends_line = after.strip(" ") in ("", "\r", "\n")
    if _AFTER_A_SENTENCE.search(before, max(0, len(before) - 8)):
        return ends_line or bool(_STARTS_AN_ANSWER.match(after)) or after[-1].isupper() or after[-1].isdigit()
    if _AFTER_A_WORD.match(before[-1]):
        # Chinese puts no spaces around a tag that it mentions.
        return ends_line or (before[-1].isascii() and bool(_STARTS_AN_ANSWER.match(after)))
    return False


def _is_in_code(before: str) -> bool:
    fence = ""
    for marks, rest in _FENCE.findall(before):
        if not fence:
            fence = marks
        elif marks.startswith(fence) and not rest.strip():
            fence = ""
    line = before.rpartition("\n")[2][-1000:]
    return bool(fence) or "`" in _CODE_SPAN.sub("", line)
