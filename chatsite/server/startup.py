"""What comes before serving: take the port, check the database, and apply the provider."""

import atexit
import fcntl
import gc
import logging
import os
import pkgutil
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import Error, connection

from chatsite.accounts.invitations import first_operator_path
from chatsite.catalog.startup import ProviderInUse, apply_provider
from chatsite.config import LOOPBACK_HOSTS
from chatsite.ledger.days import follow_time_zone
from chatsite.ledger.models import Worker
from chatsite.metering.heartbeat import BEAT_SECONDS, WORKER_ID
from chatsite.server.models import KeyFingerprint, own_fingerprint, uses_own_key

logger = logging.getLogger(__name__)

_BACKLOG = 4096
_ADVISORY_LOCK = int.from_bytes(b"chatsite")


class CannotStart(CommandError):
    pass


def listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CannotStart(f"--port must be from 0 to 65535, not {port}.")
    try:
        found = socket.getaddrinfo(host.strip().strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise CannotStart(f"--host {host!r} is not an address or a known name, such as 127.0.0.1.") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not settings.CHATSITE.public_url and address[0] not in LOOPBACK_HOSTS:
        raise CannotStart(
            f"--host {host} needs CHATSITE_PUBLIC_URL, the address that people will open. "
            f"Without it nobody signs in, so the site serves only {', '.join(LOOPBACK_HOSTS)}."
        )
    try:
        return socket.create_server(
            address, family=family, backlog=_BACKLOG, dualstack_ipv6=address[0] == "::"
        )
    except (OSError, ValueError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise CannotStart(
            f"Cannot listen on {host} port {port}: {reason}. Change --host or --port."
        ) from None


@contextmanager
def exiting_on_failure() -> Iterator[None]:
    """For Twisted's callbacks and the reloader's thread, where an error would leave the process running."""
    try:
        yield
    except Exception as error:
        logger.critical("Cannot start. %s", error, exc_info=not isinstance(error, CannotStart))
        os._exit(1)


def prepare_site(listening_on: tuple[str, int] | None, *, may_migrate: bool) -> str:
    """Returns the lines to print once it serves. Servers that start together take turns."""
    try:
        with _postgresql_lock() if connection.vendor == "postgresql" else _file_lock():
            if _has_new_migrations():
                if not may_migrate:
                    raise CannotStart(
                        f"The database {_database_name()} is not up to date: run `migrate` first."
                    )
                # Unlike imports, migrating makes much garbage.
                gc.enable()
                call_command("migrate", verbosity=0, skip_checks=True)
                gc.collect()
            _check_secret_key()
            follow_time_zone()
            provider_line = apply_provider(settings.CHATSITE, _others_are_running)
            # Now and not at the first heartbeat, for a server that is waiting for the lock.
            Worker.objects.create(pk=WORKER_ID)
            atexit.register(_remove_worker_row)
            return _greeting(listening_on, provider_line)
    except ProviderInUse as error:
        raise CannotStart(error) from None
    except Error as error:
        raise CannotStart(f"Cannot use the database {_database_name()}: {_first_line(error)}") from None
    finally:
        connection.close()


def _others_are_running() -> bool:
    """A crashed server leaves its row behind, so only a heartbeat counts."""
    rows = Worker.objects.values_list("id", "beats")
    before, deadline = set(rows), time.monotonic() + 3 * BEAT_SECONDS
    while before and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 10)
        if set(rows.all()) - before:
            return True
    return False


def _remove_worker_row() -> None:
    with suppress(Error):
        Worker.objects.filter(pk=WORKER_ID).delete()


def _greeting(listening_on: tuple[str, int] | None, provider_line: str) -> str:
    direct = "a Unix socket"
    if listening_on:
        host, port = listening_on[:2]
        direct = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    address = settings.CHATSITE.public_url or (direct if listening_on else "http://localhost")
    lines = [f"chatsite is at {address}/" + ("" if address == direct else f" (listening on {direct})")]
    lines.append(provider_line)
    if path := first_operator_path():
        lines.append(f"Create the first operator with this one-time link: {address}{path}")
    return "\n".join(lines)


@contextmanager
def _postgresql_lock() -> Iterator[None]:
    import psycopg

    # Outside the pool, which would retry for seconds and then hide the reason.
    options = connection.get_connection_params()
    with connection.wrap_database_errors, psycopg.connect(**options) as holder:
        for limit in ("idle_in_transaction_session_timeout", "lock_timeout", "statement_timeout"):
            holder.execute(f"SET LOCAL {limit} = 0")
        # A session's lock would outlive this connection behind PgBouncer, and no other server could start.
        holder.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        yield


@contextmanager
def _file_lock() -> Iterator[None]:
    try:
        lock = Path(f"{connection.settings_dict['NAME']}-start").open("a")  # noqa: SIM115
    except OSError as error:
        raise Error(error.strerror) from None
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _has_new_migrations() -> bool:
    """Compares names only: `migrate` takes a third of a second to find that it has nothing to do."""
    if "django_migrations" not in connection.introspection.table_names():
        return True
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        applied = set(cursor.fetchall())
    return any(
        (app.label, module.name) not in applied
        for app in apps.get_app_configs()
        for module in pkgutil.iter_modules([f"{app.path}/migrations"])
    )


def _check_secret_key() -> None:
    KeyFingerprint.objects.get_or_create(pk=1, defaults=own_fingerprint())
    if not uses_own_key():
        raise CannotStart(
            "The secret key differs from the one this database was first used with. Set CHATSITE_SECRET_KEY "
            "to that key (the file secret_key in the first data directory). If it is lost, run "
            "`chatsite adopt_secret_key`, which signs everyone out and forgets API keys typed into the admin."
        )


def _database_name() -> str:
    found = connection.settings_dict
    return f"{found['NAME']} of DATABASE_URL" if settings.CHATSITE.database else str(found["NAME"])


def _first_line(error: Exception) -> str:
    return " ".join(str(error).partition("\n")[0].split())
