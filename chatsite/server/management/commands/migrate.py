import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from django.core.management.commands import migrate
from django.db import connection, transaction
from django.db.models.signals import pre_migrate

from chatsite.migrating import progress

_REPORT_SECONDS = 5.0
# Holds the indexes of a million rows, which are written in no order.
_SQLITE_CACHE_KIB = 128 * 1024


def _skip_key_check(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
    """On SQLite, Django reads the whole database after every migration. After the last is enough."""
    return execute("SELECT 1 WHERE false" if sql == "PRAGMA foreign_key_check" else sql, *rest)


class Command(migrate.Command):
    """Django's own, but it reports on an upgrade at any verbosity, and can be killed at any moment."""

    def handle(self, *arguments: Any, **options: Any) -> None:
        self._plan: list[Any] = []
        self._step, self._is_mid_line, self._ended = "", False, threading.Event()
        pre_migrate.connect(self._begin)
        try:
            with ExitStack() as self._during_step:
                super().handle(*arguments, **options)
        finally:
            pre_migrate.disconnect(self._begin)
            self._ended.set()

    def _begin(self, *, plan: list[Any], apps: Any, **_: Any) -> None:
        pre_migrate.disconnect(self._begin)
        self._plan = [migration for migration, _ in plan]
        if plan and apps.get_models():
            self._say("Upgrading the database. If this is interrupted, run it again.")
            if connection.vendor == "sqlite":
                connection.cursor().execute(f"PRAGMA cache_size = -{_SQLITE_CACHE_KIB}")
            threading.Thread(target=self._report, daemon=True).start()

    def migration_progress_callback(self, action: str, migration: Any = None, fake: bool = False) -> None:
        if action == "apply_start":
            self._step = f"step {self._plan.index(migration) + 1} of {len(self._plan)}"
            if migration != self._plan[-1]:
                self._during_step.enter_context(connection.execute_wrapper(_skip_key_check))
            # Django records a migration that adds an index only after committing it. Killed in between,
            # which on a large SQLite database lasts seconds, it could never be applied again.
            if migration.atomic:
                self._during_step.enter_context(connection.constraint_checks_disabled())
                self._during_step.enter_context(transaction.atomic())
        elif action == "apply_success":
            self._during_step.close()
        super().migration_progress_callback(action, migration, fake)
        self._is_mid_line = self.verbosity > 0 and action.endswith("_start")

    def _report(self) -> None:
        """Whole lines, since journald and Docker hold back a progress bar until it ends."""
        began = time.monotonic()
        while not self._ended.wait(_REPORT_SECONDS):
            parts = (f"Upgrading for {time.monotonic() - began:.0f} s", self._step, progress.text)
            self._say(": ".join(filter(None, parts)))

    def _say(self, line: str) -> None:
        self.stdout.write(f"\n{line}" if self._is_mid_line else line)
        self.stdout.flush()
        self._is_mid_line = False
