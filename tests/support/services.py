"""PostgreSQL, PgBouncer and Redis, started on free loopback ports and restartable there."""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path
from random import SystemRandom

import psycopg
import pytest
import redis

from tests.gateway.harness import wait_until

# Below the range from which the system gives ports to connections and to listeners on port 0.
_PORTS = range(20_000, 32_768)
_untried_ports = iter(SystemRandom().sample(_PORTS, len(_PORTS)))
_claims = os.open(
    Path(tempfile.gettempdir(), f"chatsite-test-ports-{os.geteuid()}"), os.O_CREAT | os.O_RDWR, 0o600
)


def free_port():
    """A port that stays ours while nothing listens on it: a lock on its byte keeps other test runs off."""
    for port in _untried_ports:
        with contextlib.suppress(OSError):
            fcntl.lockf(_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            socket.create_server(("127.0.0.1", port)).close()
            return port
    raise OSError(f"No port in {_PORTS} is free")


def find_program(name, *more_folders):
    found = shutil.which(
        name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, more_folders)])
    )
    return found or pytest.skip(f"{name} is not installed")


class Service:
    stop_signal = signal.SIGTERM
    user = None

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="chatsite-test-"))
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, user=self.user, cwd=self.folder
            )
        wait_until(self.answers)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)


class Postgres(Service):
    stop_signal = signal.SIGINT
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self):
        initdb = find_program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin")))
        super().__init__()
        self.server = Path(initdb).resolve().with_name("postgres")
        if self.user:
            shutil.chown(self.folder, self.user)
        options = [
            "-D",
            "data",
            "-U",
            "chatsite",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--locale=C.UTF-8",
            "--no-sync",
        ]
        subprocess.run([initdb, *options], user=self.user, cwd=self.folder, check=True, capture_output=True)

    def command(self):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F", "-N", "200"]
        return [self.server, "-D", "data", *options]

    def url(self, database="postgres"):
        return f"postgres://chatsite@127.0.0.1:{self.port}/{database}"

    def answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True

    def new_database(self, template="template1"):
        name = f"site_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


class PgBouncer(Service):
    """It lends a session for one transaction at a time, and refuses start-up options."""

    user = Postgres.user

    def __init__(self, postgres):
        self.server = find_program("pgbouncer")
        super().__init__()
        self.folder.chmod(0o755)
        (self.folder / "users").write_text('"chatsite" ""\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\n"
        )

    def command(self):
        return [self.server, "pgbouncer.ini"]

    url, answers = Postgres.url, Postgres.answers


class Redis(Service):
    def __init__(self):
        self.server = find_program("redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [self.server, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]

    def answers(self):
        with contextlib.suppress(redis.ConnectionError), redis.Redis(port=self.port, retry=None) as client:
            return client.ping()
