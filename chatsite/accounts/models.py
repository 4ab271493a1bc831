import hashlib
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import Group
from django.db import models
from django.utils import timezone


def digest(secret: str) -> str:
    """Stored in place of a cookie or a link, so that the database cannot be used to pose as anyone."""
    return hashlib.sha256(secret.encode()).hexdigest()[:40]


def _link_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT)


class Visitor(models.Model):
    """A guest's browser or a signed-in user. The row is made by their first message."""

    # "user:<id>", or the digest of the guest's cookie.
    key = models.CharField(max_length=64, unique=True, editable=False)
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, editable=False
    )
    is_blocked = models.BooleanField("blocked", default=False)
    # The account that took this guest's block by signing in. Unblocking it unblocks the guest too.
    block_passed_to = models.ForeignKey("self", models.SET_NULL, null=True, editable=False, related_name="+")
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        if self.user:
            return self.user.get_username()
        return f"Guest {self.pk}" if self.is_guest else f"Former user {self.pk}"

    @property
    def is_guest(self) -> bool:
        return not self.key.startswith("user:")


class Invitation(models.Model):
    """A link that creates one account. Using it deletes the row."""

    token_digest = models.CharField(max_length=40, unique=True, editable=False)
    note = models.CharField("for", max_length=100, help_text="A name, to tell your invitations apart.")
    group = models.ForeignKey(
        Group,
        models.CASCADE,
        null=True,
        blank=True,
        help_text="Lets them into the admin with this group's permissions. With none, they can only chat.",
    )
    is_operator = models.BooleanField(
        "operator", default=False, help_text="An operator can do everything, including invite others."
    )
    # Empty for the link that `serve` prints while the site has no operator.
    invited_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, editable=False, related_name="+"
    )
    expires_at = models.DateTimeField("expires", default=_link_expiry, editable=False)
    # Known only to the instance that was issued.
    path = ""

    class Meta:
        # Only operators invite: anyone else could hand out more than they hold.
        default_permissions = ()

    def __str__(self) -> str:
        return f"Invitation for {self.note}"


class PasswordLink(models.Model):
    """A user's newest link to choose a new password."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    # Empty once it is withdrawn.
    token_digest = models.CharField(max_length=40, blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Password link of user {self.pk}"


class FormSubmission(models.Model):
    """A form that was sent, and the answer that a repeat of it gets."""

    key = models.CharField(max_length=40, primary_key=True)
    # The next form from this browser ends the row. Empty if none does.
    browser = models.CharField(max_length=40, blank=True, db_index=True)
    # Encrypted, and empty until the view has answered.
    answer = models.TextField(blank=True)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Form submission {self.key}"
