"""Keeps password hashing, which is slow on purpose, from crowding out the replies."""

import asyncio
import re
from collections import Counter
from typing import Any

from chatsite.accounts.addresses import subscriber_of
from chatsite.accounts.gate import Application, Refused, Scope, refuse
from chatsite.accounts.handshake import request_of

WAITING_PER_ADDRESS = 20

_FORMS_WITH_PASSWORDS = re.compile(r"/accounts/(?!sign-out/)|/admin/login/")


class PasswordQueue:
    """Serves these forms one at a time.

    Hashing then takes one core and one database connection at most, and a burst of guesses cannot
    all pass the lock-out check before the first failure is counted.
    """

    def __init__(self, application: Application) -> None:
        self._application = application
        self._turn = asyncio.Lock()
        self._waiting: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Any, send: Any) -> None:
        if scope["method"] in ("GET", "HEAD") or not _FORMS_WITH_PASSWORDS.match(scope["path"]):
            await self._application(scope, receive, send)
            return
        address = subscriber_of(request_of(scope))
        if self._waiting[address] >= WAITING_PER_ADDRESS:
            await refuse(scope, send, Refused(429, "Too many sign-ins at once. Try again in a moment."))
            return
        self._waiting[address] += 1
        try:
            async with self._turn:
                await self._application(scope, receive, send)
        finally:
            self._waiting -= Counter([address])
