"""Works out who is behind a request or a socket."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any
from weakref import WeakValueDictionary

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.crypto import salted_hmac

from chatsite.accounts.addresses import subscriber_of
from chatsite.accounts.models import Visitor, digest
from chatsite.config import Access

COOKIE_NAME = "chatsite_visitor"
COOKIE_SECONDS = 365 * 24 * 3600

View = Callable[..., HttpResponseBase]


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Caller:
    """A visitor as a request shows them, whether or not they have a row yet."""

    key: str
    address: str = ""
    """A keyed hash of a guest's network address; empty for a user."""
    user_id: int | None = None
    session_key: str = field(default="", repr=False)
    password_hash: str = field(default="", repr=False)

    def is_current(self) -> bool:
        """False once the sign-in behind this caller has ended."""
        return self.user_id is None or not _outdated([self])

    def find_visitor(self) -> Visitor | None:
        # Every send asks, and `filter` would take longer to compose the query than it takes to run.
        found = Visitor.objects.raw('SELECT * FROM accounts_visitor WHERE "key" = %s', [self.key])
        return next(iter(found), None)

    def visitor(self) -> Visitor:
        return Visitor.objects.get_or_create(key=self.key, defaults={"user_id": self.user_id})[0]


_signed_in: WeakValueDictionary[int, Caller] = WeakValueDictionary()
"""The users' callers that this process still holds, which are mostly those of open sockets."""


def outdated_callers() -> list[Caller]:
    return _outdated([caller for held in _signed_in.valuerefs() if (caller := held())])


def _outdated(callers: list[Caller]) -> list[Caller]:
    sessions = Session.objects.filter(
        pk__in={caller.session_key for caller in callers}, expire_date__gte=timezone.now()
    )
    users = User.objects.filter(pk__in={each.user_id for each in callers if each.user_id}, is_active=True)
    keys, passwords = set(sessions.values_list("pk", flat=True)), set(users.values_list("pk", "password"))
    return [
        caller
        for caller in callers
        if caller.session_key not in keys or (caller.user_id, caller.password_hash) not in passwords
    ]


def identify(request: HttpRequest) -> Caller | None:
    """Reads the database only for a request that carries a sign-in."""
    access = settings.CHATSITE.access
    session_key = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    if access is not Access.LOCAL and session_key and (user := _user_of(session_key)):
        caller = Caller(user_key(user.pk), "", user.pk, session_key, user.password)
        _signed_in[id(caller)] = caller
        return caller
    if access is not Access.ACCOUNTS and (cookie := request.COOKIES.get(COOKIE_NAME)):
        return Caller(guest_key(cookie), _address_key(request))
    return None


def user_key(user_id: object) -> str:
    return f"user:{user_id}"


def guest_key(cookie: str) -> str:
    return digest(cookie)


def for_visitors(view: View) -> View:
    """Calls `view(request, caller, ...)`, giving a guest their cookie or sending them to sign in."""

    @wraps(view)
    def wrapper(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if not request.COOKIES.get(COOKIE_NAME):
            request.COOKIES[COOKIE_NAME] = secrets.token_urlsafe(24)
        caller = identify(request)
        if caller is None:
            return redirect_to_login(request.get_full_path())
        response = view(request, caller, **arguments)
        add_never_cache_headers(response)
        if caller.user_id is None:
            response.set_cookie(
                COOKIE_NAME,
                request.COOKIES[COOKIE_NAME],
                max_age=COOKIE_SECONDS,
                secure=settings.SESSION_COOKIE_SECURE,
                httponly=True,
                samesite="Lax",
            )
        return response

    return wrapper


def _user_of(session_key: str) -> User | None:
    request = HttpRequest()
    request.session = SessionStore(session_key)
    user = get_user(request)
    return user if isinstance(user, User) else None


def _address_key(request: HttpRequest) -> str:
    return salted_hmac("chatsite.address", subscriber_of(request), algorithm="sha256").hexdigest()[:20]
