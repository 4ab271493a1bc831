"""The `chatsite` command, which is also manage.py."""

import os
import sys

from django.core.management import execute_from_command_line

from chatsite.config import SettingError


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "chatsite.settings")
    try:
        execute_from_command_line()
    except SettingError as error:
        sys.exit(f"chatsite: {error}")
