"""The `chatsite` command, which is also manage.py."""

import re
import sys

from django.core.management import execute_from_command_line
from django.db import Error, connection

from chatsite.config import SettingError
from chatsite.server import process


def main() -> None:
    process.configure()
    if sys.argv[1:2] == ["serve"]:
        process.prepare_to_serve()
    try:
        execute_from_command_line()
    except SettingError as error:
        sys.exit(f"chatsite: {error}")
    except Error as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(f"chatsite: {_database_fault(error)}")


def _database_fault(error: Error) -> str:
    cause = str(error).partition("\n")[0]
    place = connection.settings_dict["NAME"] if connection.vendor == "sqlite" else "in DATABASE_URL"
    advice = (
        " Run `migrate` or `serve` first." if re.search("no such table|relation .* not exist", cause) else ""
    )
    return f"cannot use the database {place}: {cause}.{advice}"
