"""For `daphne chatsite.asgi:application`: the application, and with it all that `serve` would start."""

import sys

import django

from chatsite.config import SettingError
from chatsite.server import process

process.configure()
try:
    django.setup()
except SettingError as error:
    sys.exit(f"chatsite: {error}")

from chatsite.routing import application as application  # noqa: E402
from chatsite.server import lifecycle  # noqa: E402

lifecycle.start_under_stock_daphne()
