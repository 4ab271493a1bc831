import os
import sqlite3
import tempfile
from argparse import ArgumentParser
from contextlib import closing
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection

from chatsite.server.models import uses_own_key


class Command(BaseCommand):
    help = "Copy the SQLite database and the secret key into a new folder, while the site runs."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, help="to restore, use it as CHATSITE_DATA_DIR")

    def handle(self, *, folder: Path, **_: Any) -> None:
        folder = folder.expanduser().resolve()
        if connection.vendor != "sqlite":
            raise CommandError(
                "The database is PostgreSQL: back it up with pg_dump, and keep the secret key."
            )
        source = Path(connection.settings_dict["NAME"])
        if not source.exists():
            raise CommandError(f"There is no database at {source}. Is CHATSITE_DATA_DIR the site's own?")
        # A key from the environment is kept elsewhere, and this command may have been run without it.
        with_key = not settings.CHATSITE.secret_key and uses_own_key()
        try:
            _write_backup(source, folder, with_key=with_key)
        except (OSError, sqlite3.Error) as error:
            raise CommandError(f"Cannot back up to {folder}: {getattr(error, 'strerror', error)}") from None
        self.stdout.write(f"Backed up to {folder}")
        if not with_key:
            self.stdout.write("CHATSITE_SECRET_KEY is not in it, and a restore needs that too.")


def _write_backup(source: Path, folder: Path, *, with_key: bool) -> None:
    """The folder appears only once it is whole, and only its owner can read it."""
    if folder.exists() and any(folder.iterdir()):
        raise CommandError(f"{folder} is not empty. Name a new folder, so that no backup is overwritten.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=folder.parent) as name:
        draft = Path(name)
        with closing(sqlite3.connect(source, timeout=20)) as live:
            # Reads one snapshot, holds up no writer, and leaves out the remains of deleted chats.
            live.execute("VACUUM INTO ?", [str(draft / "chatsite.sqlite3")])
        if with_key:
            (draft / "secret_key").write_text(settings.SECRET_KEY, "utf-8")
        for path in draft.iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
        draft.rename(folder)
