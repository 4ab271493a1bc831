import json
import re
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from websockets.exceptions import ConnectionClosed

from tests.gateway.harness import wait_until
from tests.server.wire import fetch
from tests.support.services import free_port
from tests.support.site import PATIENCE, Site, provider_settings


def refusal(site, *options):
    result = site.manage("serve", *options, check=False)
    assert result.returncode and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--port", "70000"], "from 0 to 65535"),
        (["--host", "not..a host"], "is not an address"),
        (["--host", "0.0.0.0"], "needs CHATSITE_PUBLIC_URL"),
        (["--host", "::"], "needs CHATSITE_PUBLIC_URL"),
        (["--workers", "0"], "from 1 to"),
        (["--workers", "2"], "needs REDIS_URL"),
    ],
)
def test_a_bad_option_is_refused_in_one_line(tmp_path, options, cause):
    assert cause in refusal(Site(tmp_path), *options)


def test_a_busy_port_is_refused_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(Site(tmp_path), "--port", taken.getsockname()[1])


def test_an_unreachable_database_is_refused_in_one_line_without_its_password(tmp_path):
    site = Site(tmp_path, DATABASE_URL=f"postgres://me:hunter2@127.0.0.1:{free_port()}/chats")
    message = refusal(site, "--port", 0)
    assert "DATABASE_URL" in message and "Connection refused" in message and "hunter2" not in message


def test_ipv6_is_served_or_refused_with_the_reason(tmp_path):
    site = Site(tmp_path, options=["--host", "[::1]"])
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        assert "Cannot listen on [::1]" in refusal(site, *site.options)
        return
    with site:
        assert f"chatsite is at http://[::1]:{site.port}/" in site.log()
        assert fetch(f"http://[::1]:{site.port}/").status_code == 200


def test_a_first_run_prints_its_address_provider_and_operator_link_and_no_warning(new_site, gateway):
    site = new_site(
        **provider_settings(gateway), options=["-v", "3"], first_run=True, PYTHONWARNINGS="default"
    )
    address, provider, invitation = site.log().splitlines()
    assert (address, provider) == (f"chatsite is at {site.url}/", "Provider: xark, model scripted.")
    assert fetch(invitation.split()[-1], follow_redirects=True).status_code == 200
    assert fetch(f"{site.url}/static/bundle/site.css").status_code == 200
    with site.connect() as tab:
        tab.ask("A private question /say A private answer")
    site.stop()

    assert site.process.returncode == 0
    (line,) = site.log().splitlines()[3:]
    (call,) = gateway.calls()
    assert json.loads(line).items() >= {"status": "complete", "cost_usd": call["cost_usd"]}.items()
    assert "private" not in line and "sk-test-key" not in line


def test_another_secret_key_is_refused_until_it_is_adopted(new_site, gateway):
    site = new_site(**provider_settings(gateway))
    site.stop()
    site.settings["CHATSITE_SECRET_KEY"] = "another-key-" * 5
    assert "adopt_secret_key" in refusal(site, "--port", 0)
    assert "xark needs its API key again" in site.manage("adopt_secret_key").stdout
    with site.start().connect() as tab:
        assert tab.ask("Hello")["status"] == "complete"


def test_a_new_migration_is_applied_at_the_next_start(new_site, gateway):
    site = new_site(**provider_settings(gateway))
    site.stop()
    site.manage("migrate", "sessions", "zero")
    assert site.start().sql("SELECT * FROM django_session") == []


@pytest.mark.parametrize("engine", ["sqlite", "postgresql"])
def test_servers_that_start_at_once_set_up_one_database(tmp_path, gateway, request, engine):
    url = request.getfixturevalue("postgres").new_database() if engine == "postgresql" else None
    sites = [Site(tmp_path, first_run=True, DATABASE_URL=url, **provider_settings(gateway)) for _ in range(2)]
    try:
        with ThreadPoolExecutor() as threads:
            list(threads.map(Site.start, sites))
        assert len(sites[0].sql("SELECT * FROM catalog_provider")) == 1
        for site in sites:
            link = re.search(r"one-time link: (\S+)", site.log())[1]
            assert fetch(link, follow_redirects=True).status_code == 200
    finally:
        for site in sites:
            site.stop()


@pytest.mark.quick_heartbeat
def test_a_second_server_leaves_the_provider_alone_and_a_lone_one_withdraws_it(new_site, tmp_path, gateway):
    first = new_site(**provider_settings(gateway))
    for change in ({"CHATSITE_API_KEY": None}, {"CHATSITE_BASE_URL": f"{gateway.base_url}/other"}):
        other = Site(tmp_path, **first.settings | change)
        assert "Another server is running" in refusal(other, "--port", 0)
    new_site(**first.settings | {"CHATSITE_API_KEY": "sk-rotated"}).stop()
    gateway.configure(api_key="sk-rotated")
    second = new_site()
    assert "Provider: xark" in second.log()
    for site in (first, second):
        with site.connect() as tab:
            assert tab.ask("Hello")["status"] == "complete"
        site.stop()
    assert len(gateway.calls()) == 2 and first.sql("SELECT * FROM ledger_worker") == []

    assert "Provider: the demo gateway" in second.start().log()
    (withdrawn,) = second.sql("SELECT * FROM catalog_provider WHERE name = 'xark'")
    assert not withdrawn["is_enabled"] and not withdrawn["encrypted_key"]


@pytest.mark.quick_heartbeat
def test_a_demo_site_is_not_replaced_while_it_runs_but_is_after_a_crash(new_site, tmp_path, gateway):
    demo = new_site()
    for settings in ({}, provider_settings(gateway)):
        assert "Another server is running" in refusal(Site(tmp_path, **demo.settings | settings), "--port", 0)
    with demo.connect() as tab:
        assert tab.ask("Hello")["status"] == "complete"
    demo.kill()
    assert "Provider: xark" in new_site(**provider_settings(gateway)).log()


def test_sigterm_during_start_up_ends_it_quietly(tmp_path, postgres):
    site = Site(tmp_path, DATABASE_URL=(url := postgres.new_database()))
    with psycopg.connect(url) as other_server:
        other_server.execute("SELECT pg_advisory_lock(%s)", [int.from_bytes(b"chatsite")])
        with subprocess.Popen(**site._command("serve", "--port", 0), stderr=subprocess.PIPE) as process:
            wait_until(lambda: site.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
            process.terminate()
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


def test_sigterm_lets_a_short_reply_finish_and_a_second_signal_cuts_the_long_one(new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_SHUTDOWN_SECONDS=600)
    with site.connect() as short, site.connect() as long, site.connect() as idle:
        long.send("/count 4000 /pace 20")
        long.until("delta")
        short.send("/count 20 /pace 20")
        short.until("delta")
        site.process.terminate()
        assert short.until("end")["status"] == "complete"
        wait_until(lambda: not is_listening(site.port))
        assert idle.ask("Too late")["code"] == "restarting"
        site.stop(signal.SIGINT)
        assert long.until("end")["cause"] == "shutdown"
        with pytest.raises(ConnectionClosed) as closed:
            idle.until("nothing")
    assert (closed.value.rcvd.code, site.process.returncode) == (1012, 0)


def test_sigterm_closes_every_charge_and_tells_every_page(new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_SHUTDOWN_SECONDS=1)
    tabs = [site.connect() for _ in range(10)]
    for tab in tabs:
        tab.send("/count 4000 /pace 20")
        tab.until("delta")
    site.stop()
    assert {tab.until("end")["cause"] for tab in tabs} == {"shutdown"}
    assert [(each["status"], each["cause"]) for each in site.charges()] == [("failed", "shutdown")] * 10
    assert [site.turn(charge)["answer"] for charge in site.charges()] == [tab.text() for tab in tabs]
    assert {call["outcome"] for call in gateway.wait_until_idle()} == {"cancelled"}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
