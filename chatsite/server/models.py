from django.db import models
from django.utils.crypto import salted_hmac


class KeyFingerprint(models.Model):
    """One row, which tells whether a machine has the secret key that this database is used with."""

    digest = models.CharField(max_length=64)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest[:8]


def own_fingerprint() -> dict[str, str]:
    return {"digest": salted_hmac("chatsite.key-fingerprint", "", algorithm="sha256").hexdigest()}


def uses_own_key() -> bool:
    """False if the database was first used with another key than this process's."""
    return not KeyFingerprint.objects.exclude(**own_fingerprint()).exists()
