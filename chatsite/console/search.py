"""Finds the visitors and sessions that an operator's words name."""

import re
from typing import NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet

from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat
from chatsite.console.dates import DateRange
from chatsite.ledger.models import Charge, ChatSession

MOST_MATCHES = 1000

_VISITOR_NUMBER = re.compile(r"(?:guest|former user|visitor)?\s*#?(\d{1,18})", re.IGNORECASE | re.ASCII)
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_UUID_START = re.compile(r"[0-9a-f]{6,32}")


class SearchMatches(NamedTuple):
    sessions: list[UUID]
    visitors: list[int]

    @property
    def is_cut_short(self) -> bool:
        return max(len(self.sessions), len(self.visitors)) >= MOST_MATCHES


def visitors_named(text: str) -> QuerySet[Visitor]:
    """By number or exact name, or else by part of a name or an email address."""
    number = _VISITOR_NUMBER.fullmatch(text)
    if number and (numbered := Visitor.objects.filter(pk=int(number[1]))).exists():
        return numbered
    if (named := Visitor.objects.filter(user__username__iexact=text)).exists():
        return named
    return Visitor.objects.filter(Q(user__username__icontains=text) | Q(user__email__icontains=text))


def visitor_ids(text: str) -> list[int]:
    return list(visitors_named(text).order_by("-pk").values_list("pk", flat=True)[:MOST_MATCHES])


def find(text: str, days: DateRange, *, in_titles: bool) -> SearchMatches:
    sessions = {
        *_by_id(text),
        *Charge.objects.filter(generation_id=text).values_list("session", flat=True)[:10],
    }
    if in_titles:
        sessions.update(_by_title(text, days))
    return SearchMatches(sorted(sessions), visitor_ids(text))


def _by_id(text: str) -> list[UUID]:
    """The start of an id, or a whole one, even inside a chat's address."""
    whole = _UUID.search(text.lower())
    digits = (whole[0] if whole else text.lower().removeprefix("session ")).replace("-", "")
    if not _UUID_START.fullmatch(digits):
        return []
    ends = [UUID(digits.ljust(32, digit)) for digit in "0f"]
    return list(ChatSession.objects.filter(pk__range=ends).values_list("pk", flat=True)[:MOST_MATCHES])


def _by_title(text: str, days: DateRange) -> list[UUID]:
    since, until = (
        DateRange(days.first).on_times("updated_at"),
        DateRange(None, days.last).on_times("session__created_at"),
    )
    chats = Chat.objects.filter(*(Q(title__icontains=word) for word in text.split()), **since, **until)
    return list(chats.order_by("-updated_at").values_list("pk", flat=True)[:MOST_MATCHES])
