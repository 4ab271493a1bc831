"""PostgreSQL and Redis, started on free loopback ports and restartable there."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
import redis

from tests.gateway.harness import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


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

    def new_database(self):
        name = f"site_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)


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
