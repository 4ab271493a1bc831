"""No Charge is lost or doubled, visitors get a plain message, and the site recovers by itself."""

import contextlib
import resource
import signal
import sqlite3
import sys

import psutil
import pytest

from tests.gateway.harness import wait_until
from tests.server.replies import (
    ENDLESS,
    TOKEN,
    assert_counts,
    assert_ledger_is_whole,
    logged_replies,
    metrics,
    start_endless,
    watch,
)
from tests.server.wire import fetch
from tests.support.services import Postgres, Redis
from tests.support.site import Site, provider_settings


def wait_for_health(site, status):
    wait_until(lambda: fetch(f"{site.url}/healthz").json()["status"] == status, timeout=60)


def test_stop_works_while_redis_is_down_and_following_resumes_after_it(tmp_path, postgres, gateway):
    with Redis() as redis:
        settings = provider_settings(gateway) | {
            "DATABASE_URL": postgres.new_database(),
            "REDIS_URL": redis.url,
        }
        with Site(tmp_path, **settings) as one, one.connect() as here:
            chat = start_endless(here)
            redis.stop()
            with Site(tmp_path, **settings) as other, other.connect(here.cookie) as there:
                wait_for_health(one, "degraded")
                assert fetch(f"{other.url}/healthz").status_code == 200
                there.write(type="watch", chat=chat)
                there.write(type="stop", chat=chat)
                assert here.until("end")["status"] == "stopped"
                assert there.until("end", "idle")["chat"] == chat
                assert there.ask("Does it still chat?")["status"] == "complete"

                chat = start_endless(here)
                there.write(type="watch", chat=chat)
                redis.start()
                there.until("start")
                there.until("delta")
                # A break mid-reply loses some text, which the tab must not be left without.
                redis.stop()
                wait_for_health(one, "degraded")
                redis.start()
                there.until("start")
                for site in (one, other):
                    wait_for_health(site, "ok")
                there.write(type="stop", chat=chat)
                assert here.until("end")["status"] == there.until("end")["status"] == "stopped"
                assert there.text() == here.text()
            assert_ledger_is_whole(one, gateway)
    assert "Traceback" not in one.log() + other.log()


def test_a_redis_that_hangs_delays_no_reply(new_site, gateway):
    with Redis() as redis:
        site = new_site(**provider_settings(gateway), REDIS_URL=redis.url)
        redis.process.send_signal(signal.SIGSTOP)
        try:
            with site.connect() as tab:
                assert tab.ask("Hello")["status"] == "complete"
            wait_for_health(site, "degraded")
        finally:
            redis.process.send_signal(signal.SIGCONT)
        wait_for_health(site, "ok")


def ride_out(site, gateway, break_database, mend_database):
    """One reply ends during the outage, one is stopped during it and one outlasts it."""
    with (
        site.connect() as ending,
        site.connect() as stopped,
        site.connect() as lasting,
        site.connect() as late,
    ):
        stopped_chat, lasting_chat = start_endless(stopped), start_endless(lasting)
        ending.send("/count 40 /pace 20")
        ending.until("delta")
        break_database()
        stopped.write(type="stop", chat=stopped_chat)
        gateway.wait_for_call(lambda call: call["outcome"] == "cancelled")
        refused = late.ask("Anyone there?")
        assert refused["code"] == "unavailable" and "try again" in refused["message"]
        rename = f"{site.url}/c/{lasting_chat}/rename/"
        cookies = {"Cookie": f"{lasting.cookie}; csrftoken={'a' * 32}", "X-CSRFToken": "a" * 32}
        page = fetch(rename, method="POST", headers=cookies, data={"title": "Renamed"})
        assert page.status_code == 503 and "try again in a moment" in page.text
        wait_until(lambda: fetch(f"{site.url}/healthz").status_code == 503)
        gateway.wait_for_call(lambda call: call["outcome"] == "stop")

        mend_database()
        assert [tab.until("end")["status"] for tab in (ending, stopped)] == ["complete", "stopped"]
        wait_for_health(site, "ok")
        assert late.ask("And now?")["status"] == "complete"
        lasting.write(type="stop", chat=lasting_chat)
        assert lasting.until("end")["status"] == "stopped"
        assert_counts(lasting.text())
        assert site.turn(site.closed_charge(lasting_chat))["answer"] == lasting.text()
    assert_ledger_is_whole(site, gateway)
    assert "Traceback" not in site.log()


def test_a_postgresql_restart_loses_nothing(tmp_path, gateway):
    with (
        Postgres() as postgres,
        Site(tmp_path, DATABASE_URL=postgres.url(), **provider_settings(gateway)) as site,
    ):
        ride_out(site, gateway, postgres.stop, postgres.start)


@pytest.mark.slow
def test_a_frozen_postgresql_loses_nothing(tmp_path, gateway):
    with (
        Postgres() as postgres,
        Site(tmp_path, DATABASE_URL=postgres.url(), **provider_settings(gateway)) as site,
    ):

        def signal_all(number):
            postgres.process.send_signal(number)
            for child in psutil.Process(postgres.process.pid).children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.send_signal(number)

        try:
            ride_out(site, gateway, lambda: signal_all(signal.SIGSTOP), lambda: signal_all(signal.SIGCONT))
        finally:
            signal_all(signal.SIGCONT)


@pytest.mark.constants({"chatsite.database:PATIENCE_SECONDS": 2})
def test_everyone_is_refused_together_while_another_program_holds_sqlites_lock(tmp_path, gateway):
    """If each waited in turn, the last would outlast its tab's patience."""
    with Site(tmp_path, **provider_settings(gateway)) as site, contextlib.ExitStack() as stack:
        tabs = [stack.enter_context(site.connect()) for _ in range(50)]
        chats = [start_endless(tab) for tab in tabs[:10]]
        with contextlib.closing(sqlite3.connect(site.sqlite_path, 60, isolation_level=None)) as intruder:
            intruder.execute("BEGIN IMMEDIATE")
            # These sends also wait for the closing of the reply that they follow.
            for tab, chat in zip(tabs, chats, strict=False):
                tab.write(type="stop", chat=chat)
                tab.send("And another thing", chat)
            for tab in tabs[10:]:
                tab.send("Hello")
            assert {tab.until("error", "start").get("code") for tab in tabs} == {"unavailable"}
        for tab, chat in zip(tabs, chats, strict=False):
            assert tab.until("end")["status"] == "stopped"
            assert site.turn(site.closed_charge(chat))["answer"] == tab.text()
        assert tabs[-1].ask("And now?")["status"] == "complete"
        assert_ledger_is_whole(site, gateway)
    assert "Traceback" not in site.log()


@pytest.mark.slow
def test_a_stop_for_another_worker_arrives_by_whichever_path_is_up(tmp_path, gateway):
    def wait_for_cancels(count):
        wait_until(lambda: [call["outcome"] for call in gateway.calls()].count("cancelled") == count)

    def stop_unheard(chat):
        """From a tab that never followed the reply, and is gone before either path is back."""
        with other.connect(here.cookie) as passing:
            passing.write(type="stop", chat=chat)
            assert passing.ask("Is it down?")["code"] == "unavailable"
            assert passing.frames[-1]["id"]

    with Postgres() as postgres, Redis() as redis:
        settings = provider_settings(gateway) | {"DATABASE_URL": postgres.url(), "REDIS_URL": redis.url}
        with (
            Site(tmp_path, **settings) as one,
            Site(tmp_path, **settings) as other,
            one.connect() as here,
            other.connect(here.cookie) as there,
        ):
            chats = [here.send(ENDLESS) for _ in range(3)]
            wait_until(lambda: len(gateway.calls()) == 3)
            watch(there, chats[0])
            postgres.stop()
            there.write(type="stop", chat=chats[0])
            wait_for_cancels(1)

            redis.stop()
            stop_unheard(chats[1])
            redis.start()
            wait_for_cancels(2)

            redis.stop()
            stop_unheard(chats[2])
            postgres.start()
            wait_for_cancels(3)
            # `until` fails on any error frame.
            assert there.until("end")["status"] == "stopped"
            assert [one.closed_charge(chat)["status"] for chat in chats] == ["stopped"] * 3
            assert_ledger_is_whole(one, gateway)
    assert "Traceback" not in one.log() + other.log()


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's files")
def test_a_full_disk_loses_nothing(tmp_path, gateway):
    with Site(tmp_path, **provider_settings(gateway)) as site:

        def limit_files(size):
            """At zero every write fails: to the database, its journal and the log."""
            psutil.Process(site.process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        ride_out(site, gateway, lambda: limit_files(0), lambda: limit_files(resource.RLIM_INFINITY))


@pytest.mark.quick_heartbeat
def test_a_dead_machines_reply_is_closed_by_another_whose_tab_is_told(tmp_path, postgres, redis, gateway):
    settings = provider_settings(gateway) | {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
    with (
        Site(tmp_path, **settings) as doomed,
        Site(tmp_path, CHATSITE_METRICS_TOKEN=TOKEN, **settings) as other,
    ):
        here = doomed.connect()
        chat = start_endless(here)
        with other.connect(here.cookie) as there:
            watch(there, chat)
            wait_until(lambda: other.turn(other.charges(chat)[0])["answer"])
            doomed.kill()
            assert there.until("end")["cause"] == "crash"
            (line,) = wait_until(lambda: logged_replies(other, chat))
            assert (line["status"], line["cause"], line["basis"]) == ("failed", "crash", "estimated")
            assert metrics(other)["chatsite_replies_total", "crash", "failed"] == 1
            assert there.ask("Carry on", chat)["status"] == "complete"
        assert_ledger_is_whole(other, gateway)
