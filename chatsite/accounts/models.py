from django.conf import settings
from django.db import models
from django.utils import timezone


class Visitor(models.Model):
    """A guest's browser or a signed-in user. The row is made by their first message."""

    # "user:<id>", or a hash of the guest's cookie, so that the database cannot be used to pose as them.
    key = models.CharField(max_length=64, unique=True, editable=False)
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, editable=False
    )
    is_blocked = models.BooleanField("blocked", default=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    def __str__(self) -> str:
        if self.user:
            return self.user.get_username()
        return f"Guest {self.pk}" if self.is_guest else f"Former user {self.pk}"

    @property
    def is_guest(self) -> bool:
        return not self.key.startswith("user:")
