"""Single-use links to choose a new password. Of a user's links, only the newest works."""

import secrets
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.urls import reverse
from django.utils.http import urlsafe_base64_encode

from chatsite.accounts.models import PasswordLink, digest


class NewestTokenGenerator(PasswordResetTokenGenerator):
    """Django's token, which ends on expiry, a sign-in or a new password, and a random part after it."""

    def make_token(self, user: Any) -> str:
        token = f"{super().make_token(user)}-{secrets.token_hex(8)}"
        PasswordLink.objects.update_or_create(user=user, defaults={"token_digest": digest(token)})
        return token

    def check_token(self, user: Any, token: str | None) -> bool:
        newest = PasswordLink.objects.filter(user=user).first()
        if not (newest and token):
            # Release 0.1.0 gave out Django's token alone, and kept no record of it.
            return super().check_token(user, token)
        return newest.token_digest == digest(token) and super().check_token(user, token.rpartition("-")[0])


tokens = NewestTokenGenerator()


def issue(user: User) -> str:
    """Returns the link's path."""
    user_id = urlsafe_base64_encode(str(user.pk).encode())
    return reverse("accounts:recover", args=[user_id, tokens.make_token(user)])


def withdraw(user: User) -> None:
    PasswordLink.objects.update_or_create(user=user, defaults={"token_digest": ""})
