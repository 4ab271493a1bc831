"""The sidebar's list of chats, and searching it."""

import re

from django import forms
from django.db.models import Exists, OuterRef, QuerySet
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat.models import Chat, Turn
from chatsite.chat.views.common import Json, chats_of, read
from chatsite.chat.views.search_terms import SearchTerm, search_terms
from chatsite.ledger.models import Charge, Status
from chatsite.ledger.totals import session_totals

CHATS_PER_PAGE = 40
QUERY_CHARACTERS = 200
_CUT_WORD = re.compile(r"^(?:[!-~]*\s|.)")
_EXCERPT_BEFORE, _EXCERPT_AFTER = 16, 80


class HistoryForm(forms.Form):
    q = forms.CharField(required=False, max_length=QUERY_CHARACTERS)
    skip = forms.IntegerField(required=False, min_value=0, max_value=2**31)


@require_safe
@for_visitors
def chat_list(request: HttpRequest, caller: Caller) -> JsonResponse:
    asked = read(HistoryForm, request.GET)
    return JsonResponse(describe_history(caller, asked["q"], asked["skip"] or 0))


def describe_history(caller: Caller, query: str = "", skip: int = 0) -> Json:
    """A chat matches when each word, or each phrase in quotes, is somewhere in it."""
    terms = search_terms(query)
    chats = chats_of(caller).defer("system_prompt").order_by("-is_pinned", "-updated_at", "pk")
    for term in terms:
        chats = chats.filter(term.found_in("title") | Exists(_turns_with(term).filter(chat=OuterRef("pk"))))
    found = list(chats[skip : skip + CHATS_PER_PAGE + 1])
    page = found[:CHATS_PER_PAGE]
    rows = _rows(page)
    if terms:
        rows = [row | _match_in(chat, terms) for row, chat in zip(rows, page, strict=True)]
    return {"chats": rows, "has_more": len(found) > len(page)}


def _rows(chats: list[Chat]) -> list[Json]:
    ids = [chat.pk for chat in chats]
    totals = session_totals(ids)
    running = set(
        Charge.objects.filter(session__in=ids, status=Status.STREAMING).values_list("session", flat=True)
    )
    return [
        {
            "id": chat.pk,
            "title": chat.title,
            "pinned": chat.is_pinned,
            "updated_at": chat.updated_at,
            "total": str(totals[chat.pk]) if chat.pk in totals else "",
            "running": chat.pk in running,
        }
        for chat in chats
    ]


def _turns_with(term: SearchTerm) -> QuerySet[Turn]:
    return Turn.objects.filter(term.found_in("prompt") | term.found_in("answer"))


def _match_in(chat: Chat, terms: list[SearchTerm]) -> Json:
    """The newest match of the first term that is in a turn, and not only in the title."""
    for term in terms:
        newest = _turns_with(term).filter(chat=chat).order_by("-pk")[:1]
        for key, *texts in newest.values_list("key", "prompt", "answer"):
            if match := re.search(term.pattern, "\n".join(texts), re.IGNORECASE):
                return {"turn": key, "excerpt": _excerpt(match)}
    return {}


def _excerpt(match: re.Match[str]) -> list[str]:
    text, start = match.string, max(0, match.start() - _EXCERPT_BEFORE)
    before = "…" + _CUT_WORD.sub("", text[start - 1 : match.start()]) if start else text[: match.start()]
    return [before, match[0], text[match.end() : match.end() + _EXCERPT_AFTER]]
