"""Makes every form act once: a second click, or a reload, gets the answer to the first.

Django masks the CSRF token afresh for each page that it renders, so two submissions with the same fields
came from one copy of a form. That needs no script, and no help from the form or its view.
"""

import asyncio
import json
from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from asgiref.sync import markcoroutinefunction, sync_to_async
from cryptography.fernet import Fernet
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.views.csrf import csrf_failure

from chatsite import database
from chatsite.accounts.models import FormSubmission, digest

_MASKED_TOKEN_LENGTH = 64
_POLL_SECONDS = 0.1
# Longer than any view takes. After it, a submission whose worker died may be made again.
_UNANSWERED_FOR = timedelta(minutes=1)
# A form that acted answers with a redirect. One that was refused may be worth another try soon.
_REDIRECT_KEPT_FOR = timedelta(minutes=10)
_PAGE_KEPT_FOR = timedelta(seconds=3)


def keep_for_reloads(response: HttpResponse, duration: timedelta) -> HttpResponse:
    """For a form that acts and then shows a page, where others redirect."""
    response.kept_for = duration  # type: ignore[attr-defined]
    return response


class SubmitOnceMiddleware:
    """Goes outside the middleware that sets cookies, since a second click loses those of the first."""

    sync_capable = False
    async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Awaitable[HttpResponse]]) -> None:
        self._get_response = get_response
        markcoroutinefunction(self)

    async def __call__(self, request: HttpRequest) -> HttpResponse:
        # The chat page's own requests carry the token in a header, and are harmless when repeated.
        if request.method != "POST" or "X-CSRFToken" in request.headers:
            return await self._get_response(request)
        # A second click closes the first one's connection, at which Django would cancel it half done.
        answering = asyncio.create_task(self._answer(request))
        try:
            return await asyncio.shield(answering)
        finally:
            # Daphne cancels once more a while later, and the request's thread must outlast the view.
            while not answering.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([answering])

    async def _answer(self, request: HttpRequest) -> HttpResponse:
        form = await sync_to_async(_SentForm.of)(request)
        if form is None:
            return await self._get_response(request)
        while not await sync_to_async(form.claim)():
            if earlier := await sync_to_async(form.earlier_answer)():
                return earlier
            await asyncio.sleep(_POLL_SECONDS)
        response = await self._get_response(request)
        # The form has acted, so an error page would only invite a repeat.
        with suppress(*database.OUTAGES):
            await sync_to_async(form.keep_answer)(response)
        return response


def _content_of(request: HttpRequest) -> str:
    # Every button of the admin's Add form adds, so Save after a slow Test connection is a repeat too.
    is_adding = request.path.endswith("/add/")
    fields = [(name, each) for name, each in request.POST.lists() if not (is_adding and name.startswith("_"))]
    files = [(name, file.name, file.size) for name, each in request.FILES.lists() for file in each]
    return json.dumps([request.get_full_path(), fields, files])


class _SentForm:
    """An answer can hold a sign-in or a link, so it is encrypted under the fields, which are not stored."""

    def __init__(self, request: HttpRequest) -> None:
        secret = salted_hmac("chatsite.form-submission", _content_of(request), algorithm="sha256").digest()
        self._request = request
        self._cipher = Fernet(urlsafe_b64encode(secret))
        self._key = digest(secret.hex())
        self._row = FormSubmission.objects.filter(key=self._key)
        names = (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)
        self._cookies = {name: request.COOKIES.get(name, "") for name in names}

    @classmethod
    def of(cls, request: HttpRequest) -> "_SentForm | None":
        is_from_page = len(request.POST.get("csrfmiddlewaretoken", "")) == _MASKED_TOKEN_LENGTH
        return cls(request) if is_from_page and settings.CSRF_COOKIE_NAME in request.COOKIES else None

    def claim(self) -> bool:
        """True if this request is the one to act."""
        now, browser = timezone.now(), digest(self._cookies[settings.CSRF_COOKIE_NAME])
        FormSubmission.objects.filter(expires_at__lt=now).delete()
        # Block, Unblock and Block again are three actions, even if the first page is used again.
        FormSubmission.objects.filter(browser=browser).exclude(key=self._key).exclude(answer="").delete()
        fields = {"browser": browser, "expires_at": now + _UNANSWERED_FOR}
        return FormSubmission.objects.get_or_create(key=self._key, defaults=fields)[1]

    def keep_answer(self, response: HttpResponse) -> None:
        if response.streaming:
            self._row.delete()
            return
        answer = {
            "status": response.status_code,
            "headers": dict(response.headers),
            "content": response.content.decode("latin1"),
            "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
            "sender": self._cookies,
        }
        fields: dict[str, Any] = {"answer": self._cipher.encrypt(json.dumps(answer).encode()).decode()}
        if kept_for := getattr(response, "kept_for", None):
            fields["browser"] = ""
        else:
            kept_for = _REDIRECT_KEPT_FOR if "Location" in response else _PAGE_KEPT_FOR
        self._row.update(**fields, expires_at=timezone.now() + kept_for)

    def earlier_answer(self) -> HttpResponse | None:
        """None while the first submission is still being answered."""
        stored = self._row.values_list("answer", flat=True).first()
        if not stored:
            return None
        answer = json.loads(self._cipher.decrypt(stored))
        content = answer["content"].encode("latin1")
        response = HttpResponse(content, status=answer["status"], headers=answer["headers"])
        for cookie in answer["cookies"]:
            response.cookies.load(cookie)
        return response if self._is_from(answer["sender"], response) else csrf_failure(self._request)

    def _is_from(self, sender: dict[str, str], response: HttpResponse) -> bool:
        """Whether this is the same browser and sign-in, before or after it took the answer's cookies."""
        given = {name: cookie.value for name, cookie in response.cookies.items()}
        return all(value in (sender[name], given.get(name)) for name, value in self._cookies.items())
