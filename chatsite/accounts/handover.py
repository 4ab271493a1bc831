"""Moves what a browser had as a guest to an account, or to the same browser under another host name."""

from functools import partial, wraps
from typing import Any

from django.conf import settings
from django.core import signing
from django.db import transaction
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from chatsite.accounts.identity import Caller, View
from chatsite.accounts.models import Visitor
from chatsite.accounts.signals import access_changed, guest_signed_in
from chatsite.config import Access

_ADDRESS = "127.0.0.1"
_PARAMETER = "handover"
_SALT = "chatsite.handover"
_TOKEN_SECONDS = 60


@transaction.atomic
def hand_over(guest: Visitor, visitor: Visitor) -> None:
    """The guest's row stays, empty, so that a block still holds for the browser after it signs out."""
    guest_signed_in.send(Visitor, guest=guest, visitor=visitor)
    if guest.is_blocked and not guest.block_passed_to_id:
        visitor.is_blocked, guest.block_passed_to = True, visitor
        visitor.save(update_fields=["is_blocked"])
        guest.save(update_fields=["block_passed_to"])
    announce(guest.key)


def announce(visitor_key: str) -> None:
    transaction.on_commit(partial(access_changed.send, Visitor, visitor_key=visitor_key))


def at_one_local_address(page: View) -> View:
    """A browser has one cookie for localhost and another for 127.0.0.1, so it would be two visitors.

    In local mode, one that opens this page at localhost is sent to 127.0.0.1, and takes its chats along.
    Goes inside `for_visitors`.
    """

    @wraps(page)
    def wrapper(request: HttpRequest, caller: Caller, **arguments: Any) -> HttpResponseBase:
        if settings.CHATSITE.access is Access.LOCAL:
            if _is_browser_at_localhost(request):
                return redirect(_at_address(request, caller))
            if guest := _guest_named_by(request.GET.get(_PARAMETER, ""), besides=caller):
                hand_over(guest, caller.visitor())
        return page(request, caller, **arguments)

    return wrapper


def _is_browser_at_localhost(request: HttpRequest) -> bool:
    """A script keeps the host that it was given, and a server that listens on ::1 has no other."""
    return (
        split_domain_port(request.get_host())[0] == "localhost"
        and "text/html" in request.headers.get("Accept", "")
        and request.META["SERVER_NAME"] == _ADDRESS
    )


def _at_address(request: HttpRequest, caller: Caller) -> str:
    query = request.GET.copy()
    if caller.find_visitor():
        query[_PARAMETER] = signing.dumps(caller.key, salt=_SALT)
    port = split_domain_port(request.get_host())[1]
    return f"http://{_ADDRESS}:{port or 80}{request.path}?{query.urlencode()}".removesuffix("?")


def _guest_named_by(token: str, *, besides: Caller) -> Visitor | None:
    try:
        key = signing.loads(token, salt=_SALT, max_age=_TOKEN_SECONDS)
    except signing.BadSignature:
        return None
    return None if key == besides.key else Caller(key).find_visitor()
