from importlib import import_module

from django.apps import AppConfig


class LedgerConfig(AppConfig):
    name = "chatsite.ledger"

    def ready(self) -> None:
        import_module("chatsite.ledger.receivers")
