from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps
from django.db.models.signals import post_migrate


class ConsoleConfig(AppConfig):
    name = "chatsite.console"

    def ready(self) -> None:
        from chatsite.console.reading import create_cost_reviewers

        post_migrate.connect(create_cost_reviewers, sender=self)


class ConsoleAdminConfig(admin_apps.AdminConfig):
    default = False
    default_site = "chatsite.console.site.ConsoleAdminSite"
