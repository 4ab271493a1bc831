"""What is kept of each release in releases/, and a site that opens it."""

import contextlib
import hashlib
import json
import re
import sqlite3
import sys
from html import unescape
from pathlib import Path

import psycopg
from django.utils.html import strip_tags

from tests.support.site import Site

HERE = Path(__file__).parent
RELEASES = HERE / "releases"
DATABASES = ("sqlite", "postgresql")
# Stands in a dump for the address of each provider, so that a test can put its own there.
PROVIDER_URL = "http://{}.invalid/v1"
API_KEYS = {"xark": "sk-from-the-environment", "genmux": "sk-typed-into-the-admin"}


class DatedSite(Site):
    """A public site whose clock starts at its setting TEST_NOW, since sign-ins and daily totals expire."""

    def __init__(self, folder, *, python=sys.executable, **settings):
        self.python = python
        fixed = {
            "CHATSITE_SECRET_KEY": "a secret key that only these tests use",
            "CHATSITE_ACCESS": "guests",
            "CHATSITE_TIME_ZONE": "Asia/Tokyo",
        }
        super().__init__(folder, first_run=True, **fixed | settings)
        self.settings["CHATSITE_PUBLIC_URL"] = self.url

    def _command(self, *arguments):
        command = super()._command(*arguments)
        command["args"][:2] = [self.python, HERE / "manage_on_date.py"]
        return command

    def connection(self):
        if url := self.settings.get("DATABASE_URL"):
            return contextlib.closing(psycopg.connect(url, autocommit=True))
        self.sqlite_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return contextlib.closing(sqlite3.connect(self.sqlite_path, isolation_level=None))

    def run_script(self, script):
        with self.connection() as connection:
            getattr(connection, "executescript", connection.execute)(script)


def provider_from_environment(base_url):
    return {
        "CHATSITE_BASE_URL": base_url,
        "CHATSITE_PROFILE": "xark",
        "CHATSITE_API_KEY": API_KEYS["xark"],
        "CHATSITE_MODEL": "scripted",
        "CHATSITE_PRICE_INPUT": "0.82",
        "CHATSITE_PRICE_OUTPUT": "2.55",
    }


def read_recording(release, database):
    return json.loads((RELEASES / release / f"{database}.json").read_text())


def read_dump(release, database):
    return (RELEASES / release / f"{database}.sql").read_text()


def migration_digests(checkout):
    return {
        path.relative_to(checkout).as_posix(): hashlib.sha256(path.read_text().encode()).hexdigest()
        for path in sorted(checkout.glob("chatsite/*/migrations/0*.py"))
    }


def answer_of(browser, path):
    """JSON as data, a file as its lines, and of a page only the amounts: its words are free to change."""
    response = browser.get(path)
    assert response.status_code == 200, (path, response.status_code)
    kind = response.headers["Content-Type"].partition(";")[0]
    if kind == "application/json":
        return response.json()
    if kind != "text/html":
        return response.text.removeprefix("\ufeff").splitlines()
    text = unescape(strip_tags(re.sub(r"(?s)<(script|svg)\b.*?</\1>", "", response.text).replace("<", " <")))
    return " ".join(re.findall(r"\$\d+(?:[.,]\d+)*|\b\d+\.\d+\b(?!%| m?s\b)", text))
