"""What visitors and the log are told while the database is down or full."""

import logging
import sys

from django.http import HttpRequest, HttpResponse
from django.views import defaults

from chatsite import database


def server_error(request: HttpRequest) -> HttpResponse:
    response: HttpResponse = defaults.server_error(request)
    if isinstance(sys.exception(), database.OUTAGES):
        response.status_code, response["Retry-After"] = 503, "5"
    return response


def shorten_logs() -> None:
    logging.getLogger("django.request").addFilter(_without_outage_traceback)
    # The pool warns of every attempt to reconnect, on top of our own line.
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


def _without_outage_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(error := record.exc_info[1], database.OUTAGES):
        record.msg, record.args, record.exc_info = "%s: %r", (record.getMessage(), error), None
    return True
