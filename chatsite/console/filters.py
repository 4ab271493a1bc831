"""Reads a selection from a query string or a command line, and says what is wrong with a bad one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date

from chatsite.console import dates, search
from chatsite.console.selection import BASES, ENDINGS, LOOKUPS, LedgerContents, Selection
from chatsite.console.stats import Currency
from chatsite.ledger.models import Interruption
from chatsite.upstream.events import Cause

OVERALL = ("range", "from", "to", "money", "provider", "model")
OF_REPLIES = (*OVERALL, "ending", "basis", "cause", "visitor", "q")
EVERY_FILTER = (*OF_REPLIES, "lookup")
LONGEST_VALUE = 200
EVERY_CURRENCY = "all"
_MOST_CHOICES_NAMED = 20


@dataclass
class QueryParams:
    """What was typed. Each reader notes a bad value under `problems`, and returns an empty one."""

    typed: Mapping[str, str]
    problems: list[str] = field(default_factory=list)

    def text(self, name: str) -> str:
        value = self.typed.get(name, "").strip()
        if len(value) > LONGEST_VALUE:
            self.problems.append(f"The value of “{name}” is longer than {LONGEST_VALUE} characters.")
        elif any(character == "\0" or "\ud800" <= character <= "\udfff" for character in value):
            self.problems.append(f"The value of “{name}” has a character that is not text.")
        else:
            return value
        return ""

    def choice(self, name: str, choices: Iterable[str]) -> str:
        value, known = self.text(name), list(dict.fromkeys(choices))
        matches = [value] if value in known else [each for each in known if _folded(each) == _folded(value)]
        if value and not matches:
            options = ", ".join(known[:_MOST_CHOICES_NAMED])
            advice = f"Choose from: {options}." if known else "The ledger has none yet."
            self.problems.append(f"There is no {name} “{value}”. {advice}")
        return str(matches[0]) if value and matches else ""

    def number(self, name: str, most: int) -> int | None:
        typed = self.text(name)
        digits = typed.replace(",", "").replace("_", "")
        if digits.isdecimal() and 1 <= int(digits) <= most:
            return int(digits)
        if typed:
            self.problems.append(f"The {name} must be a whole number from 1 to {most:,}, not “{typed}”.")
        return None

    def day(self, name: str) -> date | None:
        try:
            return dates.parse_day(typed) if (typed := self.text(name)) else None
        except ValueError as error:
            self.problems.append(str(error))
            return None

    def days(self, default: str) -> dates.DateRange:
        preset = self.choice("range", dates.PRESETS)
        first, last = self.day("from"), self.day("to")
        if first and last and first > last:
            self.problems.append(
                f"The range starts on {dates.spelled(first)}, after its end on {dates.spelled(last)}."
            )
        elif preset and (first or last):
            self.problems.append("Give either a named range or dates, not both.")
        elif not preset and ("from" in self.typed or "to" in self.typed):
            return dates.DateRange(first, last)
        return dates.preset(preset or default)


def read_selection(
    query: QueryParams, *, default_range: str, in_titles: bool, allow_every_currency: bool = False
) -> Selection:
    contents = LedgerContents.load()
    currencies = {
        currency.key: currency for currency in (*contents.currencies, Currency(), Currency(pretend=True))
    }
    money = query.choice("money", [*currencies, EVERY_CURRENCY] if allow_every_currency else currencies)
    days = query.days(default_range)
    visitor, words = query.text("visitor"), query.text("q")
    visitors = search.visitor_ids(visitor) if visitor else None
    if visitors == []:
        query.problems.append(f"There is no visitor “{visitor}”. Give a user's name, or a guest's number.")
    return Selection(
        contents,
        currency=currencies.get(money, contents.currencies[0]),
        in_every_currency=allow_every_currency and money not in currencies,
        days=days,
        provider=query.choice(
            "provider", contents.providers + sorted(kind.provider for kind in contents.kinds.values())
        ),
        model=query.choice("model", sorted(kind.model for kind in contents.kinds.values())),
        ending=query.choice("ending", ENDINGS),
        basis=query.choice("basis", BASES),
        cause=query.choice("cause", [*Cause, *Interruption.values]),
        lookup=query.choice("lookup", LOOKUPS),
        visitors=visitors,
        matches=search.find(words, days, in_titles=in_titles) if words else None,
    )


def _folded(text: str) -> str:
    return text.casefold().replace("_", " ").replace("-", " ")
