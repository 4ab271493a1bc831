"""Reads a search into terms, and matches each however its punctuation was typed or typeset."""

import re
from dataclasses import dataclass

from django.db.models import Q

_QUOTES = '"“”„‟«»\N{FULLWIDTH QUOTATION MARK}'
_APOSTROPHES = "'\u2018\u2019\u201a\u201b\u02bc\u00b4\u2032\uff07"
_LONG_DASHES = "\u2012-\u2015"
_DASHES = f"\\-\u2010\u2011\u2212\uff0d{_LONG_DASHES}"
# Listed, because what PostgreSQL takes for `\s` depends on its locale.
_SPACES = " \t\r\n\u00a0\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"

_TERM = re.compile(rf"[{_QUOTES}]([^{_QUOTES}]+)[{_QUOTES}]|([^\s{_QUOTES}]+)")
_PUNCTUATION = re.compile(rf"([{_APOSTROPHES}]|[{_DASHES}]+|[{_SPACES}]+|\.\.\.|…)")


@dataclass(frozen=True)
class SearchTerm:
    """A word or a phrase. It matches inside words too, since Chinese has no spaces."""

    text: str

    @property
    def pattern(self) -> str:
        """A regular expression that Python and PostgreSQL read alike."""
        pieces = enumerate(_PUNCTUATION.split(self.text))
        return "".join(_any_form_of(piece) if index % 2 else re.escape(piece) for index, piece in pieces)

    def found_in(self, field: str) -> Q:
        """LIKE is much the quicker, so it rules out what it can before the pattern is tried."""
        # On SQLite it ignores the case of ASCII letters only.
        plain = [
            piece
            for piece in _PUNCTUATION.split(self.text)[::2]
            if all(letter.isascii() or letter.lower() == letter.upper() for letter in piece)
        ]
        longest = max(plain, key=len, default="")
        has_piece = Q(**{f"{field}__icontains": longest})
        return has_piece if longest == self.text else has_piece & Q(**{f"{field}__iregex": self.pattern})


def search_terms(query: str) -> list[SearchTerm]:
    texts = (phrase.strip() or word for phrase, word in _TERM.findall(query))
    return [SearchTerm(text) for text in dict.fromkeys(texts) if text]


def _any_form_of(punctuation: str) -> str:
    if punctuation in _APOSTROPHES:
        return f"[{_APOSTROPHES}]"
    if punctuation.isspace():
        return f"[{_SPACES}]+"
    if punctuation in ("...", "…"):
        return r"(?:\.\.\.|…)"
    if len(punctuation) == 1:
        return f"[{_DASHES}]{{1,3}}"
    # Hyphens in a row stand for a long dash, but `--force` is not `-force`.
    return f"(?:[{_DASHES}]{{2,{max(3, len(punctuation))}}}|[{_LONG_DASHES}])"
