from typing import Any

from django.contrib.sessions.models import Session
from django.core.management import BaseCommand
from django.db import transaction

from chatsite.catalog import keys
from chatsite.catalog.models import Provider
from chatsite.server.models import KeyFingerprint, own_fingerprint, uses_own_key


class Command(BaseCommand):
    help = "Make this machine's secret key the database's own, after the first one was lost or leaked."
    requires_system_checks = []

    @transaction.atomic
    def handle(self, **_: Any) -> None:
        if uses_own_key():
            self.stdout.write("The database already uses this key.")
            return
        KeyFingerprint.objects.update_or_create(pk=1, defaults=own_fingerprint())
        Session.objects.all().delete()
        self.stdout.write("The database now uses this key, and everyone is signed out.")
        for provider in Provider.objects.exclude(encrypted_key=""):
            if not keys.decrypt(provider.encrypted_key):
                provider.encrypted_key = ""
                provider.save()
                self.stdout.write(
                    f"{provider.name} needs its API key again, from the admin or the environment."
                )
