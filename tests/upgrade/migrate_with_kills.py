"""Runs `migrate` again and again, each time until SIGKILL at the next weak point. Prints those points.

Each run is a fork, which spares it the start of Python and Django.
"""

import os
import re
import signal
import sys

import django
from django.core.management import call_command
from django.db import connection

from chatsite.server.management.commands.migrate import Command

CHANGE = re.compile(r"\s*(INSERT|UPDATE|DELETE|ALTER|CREATE|DROP)\b")


def migrate_until_killed(passed, pipe):
    migration, changes = None, 0

    class Watched(Command):
        def migration_progress_callback(self, action, applying=None, fake=False):
            nonlocal migration, changes
            migration, changes = applying if action == "apply_start" else None, 0
            super().migration_progress_callback(action, applying, fake)

    def kill_at(point):
        if (name := f"{migration}: {point}") not in passed:
            os.write(pipe, name.encode())
            os.kill(os.getpid(), signal.SIGKILL)

    def watch(execute, sql, *rest):
        nonlocal changes
        if migration and CHANGE.match(sql):
            changes += 1
            if "django_migrations" in sql:
                kill_at("done but not recorded")
            # In a transaction, an earlier kill would undo no more than that last one does.
            elif changes == 3 and not connection.in_atomic_block:
                kill_at("halfway")
        return execute(sql, *rest)

    with connection.execute_wrapper(watch):
        call_command(Watched(), verbosity=0, skip_checks=True, stdout=sys.stderr)


def main():
    django.setup()
    passed = []
    while True:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            return migrate_until_killed(passed, writing)
        os.close(writing)
        with os.fdopen(reading) as pipe:
            point = pipe.read()
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            print("\n".join(passed))
            sys.exit(status)
        passed.append(point)


main()
