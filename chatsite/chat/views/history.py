"""The sidebar's list of chats, and searching it."""

import re

from django import forms
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from chatsite.accounts.identity import Caller, for_visitors
from chatsite.chat.models import Chat, Turn
from chatsite.chat.views.common import Json, chats_of, read
from chatsite.ledger.models import Charge, Status
from chatsite.ledger.totals import session_totals

CHATS_PER_PAGE = 40
QUERY_CHARACTERS = 200
_TERM = re.compile(r'["“]([^"“”]+)["”]|([^\s"“”]+)')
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
    terms = list(dict.fromkeys(phrase or word for phrase, word in _TERM.findall(query)))
    chats = chats_of(caller).defer("system_prompt").order_by("-is_pinned", "-updated_at", "pk")
    for term in terms:
        chats = chats.filter(
            _containing("title", term) | Exists(_turns_with(term).filter(chat=OuterRef("pk")))
        )
    found = list(chats[skip : skip + CHATS_PER_PAGE + 1])
    page = found[:CHATS_PER_PAGE]
    rows = _rows(page)
    if terms:
        rows = [row | _match_in(chat, terms[0]) for row, chat in zip(rows, page, strict=True)]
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


def _turns_with(term: str) -> QuerySet[Turn]:
    return Turn.objects.filter(_containing("prompt", term) | _containing("answer", term))


def _containing(field: str, term: str) -> Q:
    """Substrings rather than words, since Chinese has no spaces."""
    # LIKE is the quicker, but on SQLite it ignores the case of ASCII letters only.
    if any(not letter.isascii() and letter.lower() != letter.upper() for letter in term):
        return Q(**{f"{field}__iregex": re.escape(term)})
    return Q(**{f"{field}__icontains": term})


def _match_in(chat: Chat, term: str) -> Json:
    for key, *texts in (
        _turns_with(term).filter(chat=chat).order_by("-pk").values_list("key", "prompt", "answer")[:1]
    ):
        text = "\n".join(texts)
        if match := re.search(re.escape(term), text, re.IGNORECASE):
            start = max(0, match.start() - _EXCERPT_BEFORE)
            before = text[start : match.start()]
            if start:
                before = "…" + _CUT_WORD.sub("", text[start - 1 : match.start()])
            return {
                "turn": key,
                "excerpt": [before, match[0], text[match.end() : match.end() + _EXCERPT_AFTER]],
            }
    return {}
