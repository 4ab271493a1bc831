from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps


class ConsoleConfig(AppConfig):
    name = "chatsite.console"


class ConsoleAdminConfig(admin_apps.AdminConfig):
    default = False
