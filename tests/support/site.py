"""The site as a real `serve` process, and visitors who reach it over real sockets."""

import contextlib
import json
import os
import re
import secrets
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from functools import cache
from pathlib import Path

import psycopg
import psycopg.rows
from websockets.sync.client import connect

from tests.gateway.harness import wait_until
from tests.support.constants import variables_for
from tests.support.forks import ForkedProcess
from tests.support.services import free_port

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 60
OUR_SETTINGS = ("CHATSITE_", "DATABASE_URL", "REDIS_URL")


def clean_environment():
    # Without byte code, every process would compile the project again.
    ours = (*OUR_SETTINGS, "DJANGO_", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


class Site:
    """`settings` are environment variables. Two sites with one folder and database are one deployment.

    Unless it is to be a true `first_run`, it starts with its libraries imported and SQLite migrated.
    """

    # Set for each test by tests/conftest.py. Benchmarks keep the real ones.
    constants = {}

    def __init__(self, folder, *, port=None, options=(), first_run=False, **settings):
        self.folder, self.options, self.first_run = Path(folder), list(options), first_run
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        defaults = {"CHATSITE_DATA_DIR": self.folder / "data", "CHATSITE_LOCAL_MODEL": "off"}
        self.settings = defaults | {"CHATSITE_SHUTDOWN_SECONDS": 0, "CHATSITE_TIME_ZONE": "UTC"} | settings
        self.process = None
        self._log = self.folder / f"serve-{self.port}.log"
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    @property
    def sqlite_path(self):
        return Path(self.settings["CHATSITE_DATA_DIR"]) / "chatsite.sqlite3"

    def start(self):
        if not (self.first_run or self.settings.get("DATABASE_URL") or self.sqlite_path.exists()):
            self.sqlite_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.sqlite_path.touch(0o600)
            self.sqlite_path.write_bytes(_migrated_sqlite())
        already_logged = len(self.log())
        with self._log.open("ab") as log:
            self.process = self._launch("serve", "--port", self.port, *self.options, stdout=log, stderr=log)
        wait_until(lambda: "chatsite is at" in self.log()[already_logged:] or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def wait_for_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log()))

    def manage(self, *arguments, check=True):
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            process = self._launch(*arguments, stdout=stdout, stderr=stderr)
            try:
                process.wait(2 * PATIENCE)
            finally:
                process.kill()
            stdout.seek(0)
            stderr.seek(0)
            result = subprocess.CompletedProcess(
                process.args, process.returncode, stdout.read(), stderr.read()
            )
        assert not (check and result.returncode), result.stderr
        return result

    def shell(self, code):
        """Runs Python in another process, with every model imported."""
        return self.manage("shell", "-v", "0", "-c", code).stdout

    def sql(self, query):
        if url := self.settings.get("DATABASE_URL"):
            connection = psycopg.connect(url, row_factory=psycopg.rows.dict_row, autocommit=True)
        else:
            connection = sqlite3.connect(self.sqlite_path, timeout=PATIENCE, isolation_level=None)
            connection.row_factory = sqlite3.Row
        with contextlib.closing(connection):
            cursor = connection.execute(query)
            return [dict(row) for row in cursor] if cursor.description else []

    def charges(self, chat=None):
        rows = self.sql("SELECT * FROM ledger_charge ORDER BY id")
        for row in rows:
            # A job sets it in its own time, so two readings of one charge could differ.
            del row["is_rolled_up"]
        return [row for row in rows if not chat or uuid.UUID(str(row["session_id"])) == uuid.UUID(chat)]

    def closed_charge(self, chat):
        """The chat's only charge, once it has closed."""
        wait_until(lambda: any(charge["status"] != "streaming" for charge in self.charges(chat)))
        (charge,) = self.charges(chat)
        return charge

    def turn(self, charge):
        (turn,) = self.sql(f"SELECT * FROM chat_turn WHERE charge_id = {charge['id']}")
        return turn

    def connect(self, cookie=None, **options):
        """A new tab: of a new guest, or of the browser with this Cookie header."""
        cookie = f"chatsite_visitor={secrets.token_urlsafe()}" if cookie is None else cookie
        return Tab(self, cookie, **options)

    def _launch(self, *arguments, **outputs):
        command = self._command(*arguments)
        is_manage_py = command["args"][:2] == [sys.executable, ROOT / "manage.py"]
        # Python or a library may read any other variable as it loads.
        has_only_our_settings = all(name.startswith(OUR_SETTINGS) for name in self.settings)
        is_usual = is_manage_py and has_only_our_settings and self.constants and not self.first_run
        launch = ForkedProcess if is_usual and sys.platform == "linux" else subprocess.Popen
        return launch(**command, **outputs)

    def _command(self, *arguments):
        settings = {name: str(value) for name, value in self.settings.items() if value is not None}
        command = [sys.executable, ROOT / "manage.py", *map(str, arguments)]
        environment = clean_environment() | variables_for(self.constants) | settings
        return {"args": command, "env": environment, "cwd": self.folder}


@cache
def _migrated_sqlite():
    with tempfile.TemporaryDirectory() as folder:
        (site := Site(folder)).manage("migrate")
        return site.sqlite_path.read_bytes()


def migrated_database(postgres):
    """The URL of a new database that a site need not migrate."""
    return postgres.new_database(template=_migrated_template(postgres))


@cache
def _migrated_template(postgres):
    with tempfile.TemporaryDirectory() as folder:
        Site(folder, DATABASE_URL=(url := postgres.new_database())).manage("migrate")
    return url.rpartition("/")[2]


class Tab:
    def __init__(self, site, cookie, *, headers=(), origin=None):
        self.cookie, self.frames = cookie, []
        self.socket = connect(
            f"ws://127.0.0.1:{site.port}/ws/chat/",
            origin=origin or site.settings.get("CHATSITE_PUBLIC_URL") or site.url,
            additional_headers={"Cookie": cookie, **dict(headers)},
            proxy=None,
            max_size=None,
            max_queue=None,
            open_timeout=PATIENCE,
        ).__enter__()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def write(self, **frame):
        self.socket.send(json.dumps(frame))

    def send(self, text, chat=None, **fields):
        """Returns the chat's id."""
        chat = chat or new_id()
        self.write(**{"type": "send", "chat": chat, "id": new_id(), "text": text} | fields)
        return chat

    def ask(self, text, chat=None, **fields):
        """Returns the `end` frame, or the `error`."""
        self.send(text, chat, **fields)
        return self.until("end", "error")

    def until(self, *kinds):
        while True:
            self.frames.append(frame := json.loads(self.socket.recv(PATIENCE)))
            if frame["type"] in kinds:
                return frame
            assert frame["type"] != "error", frame

    def text(self, kind="delta"):
        """What has arrived since the latest `start`."""
        starts = [number for number, frame in enumerate(self.frames) if frame["type"] == "start"]
        return "".join(frame["text"] for frame in self.frames[starts[-1] :] if frame["type"] == kind)

    def close(self):
        self.socket.close(1001)

    def drop(self):
        """Loses the connection with no closing handshake."""
        self.socket.socket.shutdown(socket.SHUT_RDWR)


def new_id():
    return str(uuid.uuid4())


def provider_settings(gateway, profile="xark", *, priced=True):
    settings = {"CHATSITE_BASE_URL": gateway.base_url, "CHATSITE_PROFILE": profile}
    prices = {"CHATSITE_PRICE_INPUT": "0.82", "CHATSITE_PRICE_OUTPUT": "2.55"} if priced else {}
    return settings | {"CHATSITE_API_KEY": "sk-test-key", "CHATSITE_MODEL": "scripted"} | prices
