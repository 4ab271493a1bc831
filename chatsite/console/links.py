"""Addresses of the console's pages, and links that carry a selection from one to another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest
from django.urls import reverse

from chatsite.console.dates import DateRange
from chatsite.console.filters import EVERY_FILTER, OF_REPLIES, OVERALL

# Each page's URL name, and the filters that it reads.
PAGES = {
    "dashboard": ("admin:index", OVERALL),
    "interruptions": ("admin:interruptions", OVERALL),
    "distribution": ("admin:distribution", OVERALL),
    "sessions": ("admin:ledger_chatsession_changelist", OF_REPLIES),
    "visitors": ("admin:accounts_visitor_changelist", (*OVERALL, "visitor")),
    "charges": ("admin:ledger_charge_changelist", EVERY_FILTER),
    "export": ("admin:export", EVERY_FILTER),
    "download": ("admin:download", EVERY_FILTER),
}
_PERMISSIONS = {
    "sessions": "ledger.view_chatsession",
    "session": "ledger.view_chatsession",
    "visitors": "accounts.view_visitor",
    "visitor": "accounts.view_visitor",
}
_DATE_FILTERS = ("range", "from", "to")


def permission_for(page: str) -> str:
    return _PERMISSIONS.get(page, "ledger.view_charge")


def url(page: str, /, **parameters: Any) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")})
    return reverse(PAGES[page][0]) + (f"?{query}" if query else "")


def stated(days: DateRange) -> dict[str, Any]:
    return {"from": days.first, "to": days.last} if any(days) else {"range": "all"}


@dataclass(frozen=True)
class Links:
    request: HttpRequest
    filters: Mapping[str, Any]
    """Those in force."""

    def to(self, page: str, days: DateRange | None = None, /, **changes: Any) -> str:
        """Keeps the filters that the page reads. An empty value drops one.

        Empty if the reader may not open that page.
        """
        if not self.request.user.has_perm(permission_for(page)):
            return ""
        changes |= stated(days) if days is not None else {}
        replaced = _DATE_FILTERS if changes.keys() & _DATE_FILTERS else ()
        kept = {
            name: value
            for name, value in self.filters.items()
            if name in PAGES[page][1] and name not in replaced
        }
        return url(page, **kept | changes)
