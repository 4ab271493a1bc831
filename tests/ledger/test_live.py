"""The ledger's promises, through real servers, databases and provider sockets."""

import asyncio
import contextlib
import csv
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from chatsite.money import parse_amount as usd
from chatsite.upstream.profiles import Protocol
from tests.bench.estimates import STREAMS
from tests.bench.soak import CASES, soak
from tests.gateway.harness import run_gateway, wait_until
from tests.support.services import Postgres
from tests.support.site import provider_settings
from tests.upstream.fake_provider import FakeProvider, error, stream

ENDLESS = "/tokens 4000 /pace 20"


def settled(site, chat):
    return wait_until(lambda: next((each for each in site.charges(chat) if each["basis"] == "settled"), None))


def bill(call):
    return usd(call["cost_usd"])


@pytest.mark.parametrize("is_stalled", [False, True])
def test_stopped_reply_gets_a_good_estimate_with_no_configuration(new_site, gateway, is_stalled):
    gateway.configure(hide_prices=True, cancel_lag=0 if is_stalled else 0.2)
    site = new_site(**provider_settings(gateway, priced=False))
    with site.connect() as tab:
        for length in (120, 260, 170):
            tab.ask("Tell me more. " * (length % 7) + f"/tokens {length}")
        wait_until(lambda: site.sql("SELECT * FROM catalog_model WHERE calibration <> '{}'"))
        wait_until(lambda: site.sql("SELECT * FROM catalog_price WHERE source = 'fitted'"))
        chat = tab.send("/tokens 900 /pause 60@150" if is_stalled else "/tokens 900 /pace 200")
        if is_stalled:
            gateway.wait_for_call(lambda call: call["running"] and call["delivered_tokens"] == 150)
        characters = 550 if is_stalled else 1100
        while len(tab.frames) < 2 or tab.frames[-1]["type"] != "delta" or len(tab.text()) < characters:
            tab.until("delta")
        tab.write(type="stop", chat=chat)
        assert tab.until("end")["cost"]["basis"] == "estimated"
    call, charge = gateway.wait_until_idle()[-1], site.closed_charge(chat)
    assert charge["cost"] == pytest.approx(bill(call), rel=0.1)


def test_open_page_sees_its_estimate_settle_and_a_restart_with_a_rate_makes_it_dollars(new_site, genmux):
    genmux.configure(settle_delay=1)
    site = new_site(**provider_settings(genmux, "genmux", priced=False))
    with site.connect() as tab:
        tab.write(type="watch", chat=None)
        end = tab.ask("Hello")
        assert end["cost"]["label"].startswith("≈")
        assert tab.until("cost")["cost"]["label"][0] == "0"
    assert settled(site, end["chat"])["cost"] is None
    site.stop()
    site.settings["CHATSITE_UNIT_RATE"] = "0.001"
    site.start()
    assert wait_until(lambda: site.charges()[0]["cost"]) == bill(genmux.calls()[0])


def test_reconcile_needs_no_server_and_reports_calls_made_elsewhere(new_site, genmux):
    genmux.configure(settle_delay=3600)
    site = new_site(**provider_settings(genmux, "genmux", priced=False))
    with site.connect() as tab:
        tab.ask("Hello")
    site.stop()
    assert "Not settled: 1. The provider has no settled record" in site.manage("reconcile").stdout
    body = {"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]}
    headers = {"Authorization": "Bearer sk-other"}
    httpx.post(f"{genmux.base_url}/chat/completions", json=body, headers=headers, trust_env=False)
    genmux.configure(settle_delay=0)
    site.settings["CHATSITE_UNIT_RATE"] = "0.001"
    report, (ours, theirs) = site.manage("reconcile").stdout, genmux.calls()
    assert "Settled: 1." in report
    assert (theirs["id"] in report, ours["id"] in report) == (True, False)
    assert site.charges()[0]["cost"] == bill(ours)


def test_reconcile_settles_a_reply_that_was_stopped_before_its_id_arrived(new_site):
    # A gateway of its own, since another test's recent call could fit too.
    with run_gateway("genmux", settle_delay=0) as genmux:
        site = new_site(**provider_settings(genmux, "genmux") | {"CHATSITE_UNIT_RATE": "0.001"})
        with site.connect() as tab:
            chat = tab.send("/stall 60")
            genmux.wait_for_call()
            tab.write(type="stop", chat=chat)
            tab.until("end")
        (call,) = genmux.wait_until_idle()
        assert not site.closed_charge(chat)["generation_id"]
        report = site.manage("reconcile").stdout
    assert "Settled: 1." in report
    assert "With no record here: 0." in report
    assert settled(site, chat)["cost"] == bill(call)


@pytest.mark.quick_heartbeat
def test_killed_workers_reply_is_closed_and_settled_while_a_live_ones_runs_on(new_site, genmux):
    settings = provider_settings(genmux, "genmux") | {"CHATSITE_UNIT_RATE": "0.001"}
    doomed, survivor = new_site(**settings), new_site(**settings)
    with survivor.connect() as patient, doomed.connect() as tab:
        silent = patient.send("/tokens 50 /pause 200@1")
        patient.until("delta")
        chat = tab.send(ENDLESS)
        wait_until(lambda: any(charge["delivered_tokens"] > 5 for charge in doomed.charges(chat)))
        doomed.kill()
        killed_at = time.monotonic()
        assert survivor.closed_charge(chat)["status"] == "failed"
        assert time.monotonic() - killed_at < 30
        charge = settled(survivor, chat)
        assert survivor.charges(silent)[0]["status"] == "streaming"
    assert survivor.turn(charge)["answer"].startswith("A river")
    assert charge["first_estimate"]
    assert charge["cost"] == charge["counted"] == bill(genmux.calls()[1])


def test_close_waits_out_a_locked_database_and_nothing_is_sent_meanwhile(new_site, gateway, tmp_path):
    path = tmp_path / "locked.sqlite3"
    site = new_site(**provider_settings(gateway), DATABASE_URL=f"sqlite:///{path}?timeout=1")
    with site.connect() as tab, site.connect() as other:
        chat = tab.send(ENDLESS)
        tab.until("delta")
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            tab.write(type="stop", chat=chat)
            assert other.ask("Hello")["code"] == "unavailable"
            site.wait_for_log("Retrying")
            assert len(gateway.wait_until_idle()) == 1
        assert tab.until("end")["status"] == "stopped"


def test_close_waits_out_a_stopped_database_and_nothing_is_sent_meanwhile(new_site, gateway):
    with Postgres() as postgres:
        site = new_site(**provider_settings(gateway), DATABASE_URL=postgres.new_database())
        with site.connect() as tab, site.connect() as other:
            chat = tab.send(ENDLESS)
            tab.until("delta")
            postgres.stop()
            tab.write(type="stop", chat=chat)
            assert other.ask("Hello")["code"] == "unavailable"
            site.wait_for_log("Retrying")
            assert len(gateway.wait_until_idle()) == 1
            postgres.start()
            assert tab.until("end")["status"] == "stopped"
        assert site.turn(site.closed_charge(chat))["answer"] == tab.text()
        site.stop()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_200_simultaneous_sends_overspend_by_nothing(new_site, gateway, request, database):
    url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
    settings = {"CHATSITE_DAILY_BUDGET": "0.02", "CHATSITE_MAX_OUTPUT_TOKENS": 500, "DATABASE_URL": url}
    sites = [new_site(**provider_settings(gateway), **settings) for _ in range(2)]
    with contextlib.ExitStack() as stack:
        tabs = [stack.enter_context(sites[number % 2].connect()) for number in range(200)]
        for tab in tabs:
            tab.send("/tokens 5000 /pace 500")
        results = [tab.until("end", "error") for tab in tabs]
    refusals, calls = [each for each in results if each["type"] == "error"], gateway.wait_until_idle()
    assert {each["code"] for each in refusals} == {"over_budget"}
    assert "the site's daily budget" in refusals[0]["message"]
    assert len(calls) == len(sites[0].charges()) == 200 - len(refusals)
    assert usd("0.015") < sum(map(bill, calls)) <= usd("0.02")
    with sites[0].connect() as tab:
        while "resets" not in tab.ask("/tokens 5000").get("message", ""):
            pass
    wait_until(lambda: sites[0].sql("SELECT * FROM ledger_budgetalert WHERE percent = 100"))


@pytest.mark.slow
@pytest.mark.both_databases
@pytest.mark.quick_heartbeat
def test_short_soak_matches_the_bill_and_reaches_the_cap_in_every_case(tmp_path, settings):
    def run(case):
        shared = settings.TEST_POSTGRES
        database = {"DATABASE_URL": shared.new_database()} if shared else {}
        return soak(tmp_path / case, case, replies=200, kills=1, seed=1, **database)

    # Side by side, since each spends most of its time waiting for the crash sweep.
    with ThreadPoolExecutor() as pool:
        for found in pool.map(run, CASES):
            assert found["billed calls"] > 50
            assert found["closed by a crash sweep"]
            assert found["endings"].keys() >= {"complete", "stopped", "abandoned", "failed"}
            assert found["refused by the site's cap"]
            assert found["ledger / bill"] == pytest.approx(1, abs=0.25), "wide, since there are few replies"
            assert found["allowances / bill"] < 1.5


@pytest.mark.skipif(not STREAMS.is_dir(), reason="../shared is not beside this checkout")
@pytest.mark.parametrize("protocol", list(Protocol))
async def test_recordings_give_their_values_from_the_socket_to_the_export(new_site, protocol):
    everything = json.loads((STREAMS / "expected.json").read_text(encoding="utf-8"))
    expected = {name: each for name, each in everything.items() if each["protocol"] == protocol}

    def replay(request):
        name = next((name for name in expected if name.encode() in request.body), None)
        return stream((STREAMS / name).read_bytes()) if name else error(404, "No model list")

    def chat_and_export(url):
        site = new_site(CHATSITE_BASE_URL=url, CHATSITE_MODEL="recorded", CHATSITE_PROTOCOL=protocol)
        with site.connect() as tab:
            answers = [tab.ask(name) and tab.text() for name in expected]
        return answers, csv.DictReader(site.manage("export_costs").stdout.splitlines())

    async with FakeProvider(replay) as provider:
        answers, rows = await asyncio.to_thread(chat_and_export, provider.url)
    for values, answer, row in zip(expected.values(), answers, rows, strict=True):
        assert (answer, row["status"]) == (
            values["answer"],
            "failed" if "needs" in values else values["status"],
        )
        assert row["cost_usd"] == values.get("cost_usd", "")
        for count in values.keys() & {"input_tokens", "output_tokens"}:
            assert row[count] == str(values[count])
