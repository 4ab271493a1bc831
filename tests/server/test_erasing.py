"""A deleted chat's text leaves SQLite's files."""

import contextlib
import sqlite3
import subprocess

import pytest

from tests.gateway.harness import wait_until
from tests.server.replies import start_endless
from tests.server.wire import fetch
from tests.support.site import Site, provider_settings


def is_on_disk(site, text):
    """Another process looks: closing the file here would drop this one's locks on it."""
    files = site.sqlite_path.parent.glob("*.sqlite3*")
    return subprocess.run(["grep", "-qa", text, *files], check=False).returncode == 0


def say(site, tab, word):
    chat = tab.ask("/count 1 " + f"{word} " * 2000)["chat"]
    assert is_on_disk(site, word)
    return chat


def post(site, tab, path):
    cookies = {"Cookie": f"{tab.cookie}; csrftoken={'a' * 32}", "X-CSRFToken": "a" * 32}
    assert fetch(site.url + path, method="POST", headers=cookies).status_code in (200, 302)


@pytest.mark.constants({"chatsite.chat.erasing:ERASE_SECONDS": 0.2})
def test_text_is_erased_while_the_site_runs_and_a_reader_holds_up_no_send(tmp_path, gateway):
    with Site(tmp_path, **provider_settings(gateway)) as site, site.connect() as tab, site.connect() as other:
        start_endless(other)
        first, _ = say(site, tab, "aardvark"), say(site, tab, "bandicoot")
        with contextlib.closing(sqlite3.connect(site.sqlite_path, isolation_level=None)) as backup:
            backup.executescript("BEGIN; SELECT count(*) FROM chat_turn")
            post(site, tab, f"/c/{first}/delete/")
            assert tab.ask("/count 30 /pace 30")["status"] == tab.ask("Again")["status"] == "complete"
        wait_until(lambda: not is_on_disk(site, "aardvark"))
        assert is_on_disk(site, "bandicoot")
        post(site, tab, "/chats/delete/")
        wait_until(lambda: not is_on_disk(site, "bandicoot"))

        # Stands in for the copy that SQLite sometimes leaves behind when it moves a row.
        chat = tab.ask("Hello")["chat"]
        with contextlib.closing(sqlite3.connect(site.sqlite_path, 60, isolation_level=None)) as careless:
            careless.executescript(
                f"PRAGMA secure_delete=OFF; CREATE TABLE copy AS SELECT '{'capybara ' * 9000}' AS text; "
                "DROP TABLE copy"
            )
        assert is_on_disk(site, "capybara")
        post(site, tab, f"/c/{chat}/delete/")
        wait_until(lambda: not is_on_disk(site, "capybara"))


@pytest.mark.constants(
    {"chatsite.chat.erasing:ERASE_SECONDS": 3600, "chatsite.chat.erasing:_MOST_BYTES_TO_REWRITE": 0}
)
def test_text_is_erased_at_shutdown_also_from_a_file_too_large_to_rewrite(tmp_path, gateway):
    with (
        Site(tmp_path, **provider_settings(gateway)) as site,
        site.connect() as tab,
        contextlib.closing(sqlite3.connect(site.sqlite_path)) as bystander,
    ):
        # SQLite removes the log by itself only if nothing else has the file open.
        bystander.execute("SELECT count(*) FROM chat_turn").fetchall()
        post(site, tab, f"/c/{say(site, tab, 'aardvark')}/delete/")
        site.stop()
        assert not is_on_disk(site, "aardvark")
