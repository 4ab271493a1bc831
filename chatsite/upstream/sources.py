"""The pages that an answer cites, in whichever of three shapes the provider lists them."""

import re
from itertools import count
from typing import Any, NamedTuple, TypedDict
from urllib.parse import quote

from .text import storable
from .values import Json, as_count, as_name, as_object, as_objects

MOST_SOURCES = 200

_LONGEST_URL = 2000
_WEB_ADDRESS = re.compile(r"https?://[^/?#\s]", re.IGNORECASE | re.ASCII)
_UNSAFE_IN_URL = re.compile(r'[\s\x00-\x1f\x7f<>"`\\]')
_MARKER = re.compile(r"\[{1,2}\^?([1-9][0-9]{0,2})\]")


class CitedSource(TypedDict):
    number: int
    """The answer refers to it as `[number]`."""
    url: str
    """An http or https address. Anything else is left empty, and serves as the title."""
    title: str


class _Page(NamedTuple):
    url: str
    title: str


class Citations:
    def __init__(self) -> None:
        self._citations: list[Any] = []
        self._search_results: list[Any] = []
        self._annotations: dict[tuple[_Page, int | None], None] = {}
        """Each page with the place in the answer that cites it, in order of arrival."""

    def read(self, holder: Json) -> None:
        """Perplexity repeats its lists in every frame, so they are only kept here and are read at the end."""
        if (citations := holder.get("citations")) and type(citations) is list:
            self._citations = citations[:MOST_SOURCES]
        if (results := holder.get("search_results")) and type(results) is list:
            self._search_results = results[:MOST_SOURCES]
        for annotation in as_objects(holder.get("annotations")):
            self.read_annotation(annotation)

    def read_annotation(self, annotation: Json) -> None:
        """Chat completions nest the fields, and Responses do not."""
        fields = as_object(annotation.get("url_citation")) or annotation
        is_citation = fields is not annotation or annotation.get("type") == "url_citation"
        if is_citation and len(self._annotations) < 10 * MOST_SOURCES:
            start = as_count(fields.get("start_index")) if fields.get("end_index") else None
            self._annotations[_page(fields), start] = None

    def sources(self, answer: str) -> list[CitedSource]:
        """A list is numbered by position, and an annotation by the `[n]` that it points at, if any."""
        results, annotated = [*map(_page, self._search_results)], [page for page, _ in self._annotations]
        pages = dict(enumerate([*map(_page, self._citations)] or results, 1))
        for page, start in self._annotations:
            if start is not None and (marker := _MARKER.match(answer, start)):
                pages.setdefault(int(marker[1]), page)
        listed = {page.url or page.title for page in pages.values()}
        free_numbers = (number for number in count(1) if number not in pages)
        for page in annotated:
            if (name := page.url or page.title) not in listed:
                listed.add(name)
                pages[next(free_numbers)] = page
        titles = {url: title for url, title in (*annotated, *results) if url and title}
        return [
            CitedSource(number=number, url=url, title=title or titles.get(url, ""))
            for number, (url, title) in sorted(pages.items())[:MOST_SOURCES]
            if url or title
        ]


def _page(item: Any) -> _Page:
    fields = item if type(item) is dict else {"url": item}
    address = fields.get("url")
    url = storable(address).strip() if type(address) is str and len(address) <= _LONGEST_URL else ""
    url = _UNSAFE_IN_URL.sub(lambda found: quote(found[0]), url) if _WEB_ADDRESS.match(url) else ""
    title = as_name(fields.get("title")) or ("" if url else as_name(address))
    return _Page(url, " ".join(title.split()))
