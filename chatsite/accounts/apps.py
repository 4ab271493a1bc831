from importlib import import_module

from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "chatsite.accounts"

    def ready(self) -> None:
        import_module("chatsite.accounts.receivers")
