"""A server that freezes on PostgreSQL holds up the others for seconds, and loses nothing when it wakes."""

import contextlib
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from chatsite.postgresql.base import LimitedConnection, OneMessageCursor
from tests.gateway.harness import wait_until
from tests.server.replies import assert_ledger_is_whole, start_endless
from tests.server.wire import fetch
from tests.support.services import PgBouncer
from tests.support.site import Site, migrated_database, provider_settings

SESSIONS = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND "
LIMITS = ("idle_in_transaction_session_timeout", "lock_timeout", "statement_timeout")


@contextlib.contextmanager
def frozen_holding(site, table, begin_work, waiters=1):
    """Makes the site wait for a table's rows, freezes it there, and then lets it have them."""
    with psycopg.connect(site.settings["DATABASE_URL"]) as blocker:
        blocker.execute(f"SELECT 1 FROM {table} FOR UPDATE")
        begin_work()
        wait_until(lambda: len(site.sql(SESSIONS + "wait_event_type = 'Lock'")) >= waiters)
        site.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: site.sql(SESSIONS + "state = 'idle in transaction' AND backend_xid IS NOT NULL"))
        yield
    finally:
        site.process.send_signal(signal.SIGCONT)


def wait_until_it_chats(site):
    with site.connect() as tab:
        wait_until(lambda: tab.ask("Hello").get("status") == "complete")


@pytest.fixture(params=["direct", pytest.param("pgbouncer", marks=pytest.mark.slow)])
def database_url(request, postgres):
    url = migrated_database(postgres)
    if request.param == "direct":
        yield url
    else:
        with PgBouncer(postgres) as pooler:
            yield pooler.url(url.rpartition("/")[2])


@pytest.mark.quick_heartbeat
def test_frozen_while_opening_it_is_swept_and_its_reply_stops_when_it_wakes(tmp_path, database_url, gateway):
    settings = provider_settings(gateway) | {"DATABASE_URL": database_url}
    with Site(tmp_path, **settings) as frozen, Site(tmp_path, **settings) as healthy:
        running, *senders = (frozen.connect() for _ in range(5))
        chat = start_endless(running)
        with frozen_holding(frozen, "ledger_controls", lambda: [tab.send("Hi") for tab in senders], 4):
            wait_until_it_chats(healthy)
            assert healthy.closed_charge(chat)["cause"] == "crash"
        assert running.until("end")["cause"] == "crash"
        assert {tab.until("error", "start").get("code") for tab in senders} == {"unavailable"}
        assert healthy.turn(healthy.closed_charge(chat))["answer"] == running.text()
        wait_until_it_chats(frozen)
        assert_ledger_is_whole(healthy, gateway)
    assert "Traceback" not in frozen.log() + healthy.log()


@pytest.mark.slow
def test_frozen_in_any_other_transaction(tmp_path, postgres, gateway):
    settings = provider_settings(gateway) | {"DATABASE_URL": migrated_database(postgres)}
    with Site(tmp_path, **settings) as frozen, frozen.connect() as tab, ThreadPoolExecutor() as threads:
        wait_until(lambda: frozen.sql("SELECT 1 FROM console_foldstate"))
        with frozen_holding(frozen, "console_foldstate", lambda: tab.ask("To be folded")):
            frozen.sql("SELECT 1 FROM console_foldstate FOR UPDATE")

        with Site(tmp_path, **settings) as healthy:
            chat = start_endless(tab)
            with frozen_holding(frozen, "chat_turn", lambda: None):
                # The checkpoint has its charge's row by now.
                healthy.sql("SELECT 1 FROM ledger_charge FOR UPDATE")

            with frozen_holding(frozen, "ledger_spend", lambda: tab.write(type="stop", chat=chat)):
                wait_until_it_chats(healthy)
            assert tab.until("end")["status"] == "stopped"
            assert healthy.turn(healthy.closed_charge(chat))["answer"] == tab.text()

            cookies = {"Cookie": f"{tab.cookie}; csrftoken={'a' * 32}", "X-CSRFToken": "a" * 32}
            pages, url = [], f"{frozen.url}/c/{chat}/delete/"

            def delete():
                pages.append(threads.submit(fetch, url, method="POST", headers=cookies))

            with frozen_holding(frozen, "ledger_controls", delete):
                wait_until_it_chats(healthy)
            assert pages[0].result().status_code == 503
            assert_ledger_is_whole(healthy, gateway)
    assert "Traceback" not in frozen.log() + healthy.log()


def test_a_batch_that_freezes_halfway_holds_no_row(postgres):
    url = postgres.new_database()
    with (
        psycopg.connect(url, autocommit=True) as other,
        LimitedConnection.connect(url, cursor_factory=OneMessageCursor) as connection,
    ):
        other.execute("CREATE TABLE texts AS SELECT generate_series(1, 2) AS id, '' AS text")

        def rows():
            yield "100%; it's", 1
            assert not other.execute(SESSIONS + "xact_start IS NOT NULL AND pid <> pg_backend_pid()").rowcount
            yield "two", 2

        connection.cursor().executemany("UPDATE texts SET text = %s WHERE id = %s", rows())
        connection.commit()
        assert other.execute("SELECT text FROM texts ORDER BY id").fetchall() == [("100%; it's",), ("two",)]


def test_commands_have_no_limits_and_an_operators_own_are_kept(tmp_path, postgres, database_url):
    site = Site(tmp_path, DATABASE_URL=database_url)
    name = database_url.rpartition("/")[2]
    with psycopg.connect(postgres.url(), autocommit=True) as owner:
        owner.execute(f"ALTER DATABASE {name} SET statement_timeout = '1h'")
    code = f"""
from concurrent.futures import ThreadPoolExecutor
from django.db import connection
def show():
    with connection.cursor() as cursor:
        print(*(cursor.execute(f"SHOW {{name}}").fetchone()[0] for name in {LIMITS}))
    connection.close()
for _ in range(4):
    ThreadPoolExecutor().submit(show).result()
for _ in range(4):
    show()
"""
    assert site.shell(code).splitlines() == ["5s 2s 1h"] * 4 + ["0 0 1h"] * 4
    if database_url == postgres.url(name):
        site.settings["DATABASE_URL"] += "?options=-c%20lock_timeout%3D9s"
        assert site.shell(code).splitlines() == ["5s 9s 1h"] * 4 + ["0 9s 1h"] * 4


class Relay:
    """Passes connections on to a port. After `lose_all`, those that exist carry nothing and stay open."""

    def __init__(self, port):
        self._listener, self._sockets, self._lost = socket.create_server(("127.0.0.1", 0)), [], set()
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def lose_all(self):
        self._lost = set(self._sockets)

    def close(self):
        for each in (self._listener, *self._sockets):
            with each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                pair = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and source not in self._lost:
                target.sendall(data)
            if source not in self._lost:
                target.shutdown(socket.SHUT_WR)


@pytest.mark.slow
def test_connections_that_die_silently_are_replaced(tmp_path, postgres, gateway):
    with contextlib.closing(Relay(postgres.port)) as relay:
        url = migrated_database(postgres).replace(f":{postgres.port}/", f":{relay.port}/")
        with Site(tmp_path, DATABASE_URL=url, **provider_settings(gateway)) as site, site.connect() as tab:
            chat = start_endless(tab)
            relay.lose_all()
            tab.write(type="stop", chat=chat)
            assert tab.until("end")["status"] == "stopped"
            wait_until_it_chats(site)
            assert_ledger_is_whole(site, gateway)
    assert "Traceback" not in site.log()
