"""Data that a release stored opens whole. `record.py` adds a release."""

import csv
import json
import re
import subprocess
import threading
from collections import Counter
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chatsite.money import parse_amount
from tests.accounts.people import PASSWORD, Browser
from tests.gateway.harness import wait_until
from tests.support.constants import BY_MARK, QUICK_HASHES
from tests.support.site import ROOT, new_id
from tests.upgrade.releases import (
    API_KEYS,
    DATABASES,
    HERE,
    PROVIDER_URL,
    RELEASES,
    DatedSite,
    answer_of,
    migration_digests,
    provider_from_environment,
    read_dump,
    read_recording,
)

every_release = pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.iterdir()))
every_database = pytest.mark.parametrize("database", DATABASES)

# All that migrations may change or drop of what was stored.
CHANGED_COLUMNS = {
    "chat_turn": {"is_written"},  # A turn now has a status.
    "console_foldstate": {"redated_to"},  # The rollups are checked again.
    "catalog_provider": {"prices_due_at"},  # Listed prices are read again.
}

# The built-in budget of each guest is now an allowance, so a stopped reply takes its cost, not its ceiling.
CHANGED_AMOUNTS = {
    ("0.1.0", "operator", "/admin/ledger/budget/"): ("$0.10 $0.00294", "$0.10 $0.0000792"),
    ("0.1.0", "guest", "/usage/"): ("$0.0942 $0.10", "$0.0971 $0.10"),
}
# The page's own script is the only reader of these words about a turn.
REWORDED = {"model", "ceiling_notice"}


class Lookups(BaseHTTPRequestHandler):
    """The provider of the unsettled charge, which the demo gateway that billed it has forgotten."""

    def do_GET(self):
        record = self.server.record
        is_known = record and self.path == f"/v1/generations/{record['id']}"
        is_allowed = self.headers["Authorization"] == f"Bearer {API_KEYS['genmux']}"
        self.send_response(401 if not is_allowed else 200 if is_known else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(record if is_known and is_allowed else {}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def lookups():
    with ThreadingHTTPServer(("127.0.0.1", 0), Lookups) as server:
        server.record, server.base_url = None, f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


@pytest.fixture
def old_site(request, release, database, tmp_path):
    """Makes a site, not yet started, on a new copy of the release's database."""

    def restore(**provider_urls):
        url = request.getfixturevalue("postgres").new_database() if database == "postgresql" else None
        site = DatedSite(
            tmp_path / new_id(), DATABASE_URL=url, TEST_NOW=read_recording(release, database)["now"]
        )
        dump = read_dump(release, database)
        for name, base_url in provider_urls.items():
            dump = dump.replace(PROVIDER_URL.format(name), base_url)
        site.run_script(dump)
        return site

    return restore


def contents(site):
    if site.settings["DATABASE_URL"]:
        names = "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'"
    else:
        names = "SELECT name FROM sqlite_master WHERE type = 'table' AND name <> 'sqlite_sequence'"
    with site.connection() as connection:
        cursors = {name: connection.execute(f"SELECT * FROM {name}") for (name,) in connection.execute(names)}
        return {
            name: [
                dict(zip((column[0] for column in cursor.description), row, strict=True)) for row in cursor
            ]
            for name, cursor in cursors.items()
        }


def schema(site):
    if not site.settings["DATABASE_URL"]:
        return site.sql("SELECT name, sql FROM sqlite_master ORDER BY name")
    return site.sql("""
        SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
        UNION SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint ORDER BY 1
    """)


def lost_rows(before, after):
    def kept(table, rows):
        columns = [name for name in before[table][0] if name not in CHANGED_COLUMNS.get(table, ())]
        return Counter(repr({name: row[name] for name in columns}) for row in rows)

    tables = [table for table, rows in before.items() if rows]
    return [
        (table, row) for table in tables for row in kept(table, before[table]) - kept(table, after[table])
    ]


def without_additions(new, old):
    """`new` without the fields that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: without_additions(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


def assert_same_answer(path, new, old):
    if isinstance(old, str):
        assert not Counter(old.split()) - Counter(new.split()), (path, new, old)
        return
    if "/download/" in path:
        new, old = list(csv.DictReader(new)), list(csv.DictReader(old))
    if path.endswith("/turns/"):
        old = old | {
            "turns": [{name: turn[name] for name in turn.keys() - REWORDED} for turn in old["turns"]]
        }
    assert without_additions(new, old) == old, path


@every_release
def test_no_released_migration_has_changed(release):
    released = json.loads((RELEASES / release / "migrations.json").read_text())
    assert released
    assert without_additions(migration_digests(ROOT), released) == released


@every_release
@every_database
def test_migrate_keeps_every_stored_value_however_often_it_is_killed(old_site):
    whole, killed = old_site(), old_site()
    killed.constants = {"chatsite.migrating:_ROWS_PER_STATEMENT": 4}
    before = contents(whole)

    whole.constants = {"chatsite.server.management.commands.migrate:_REPORT_SECONDS": 0.01}
    assert re.search(r"(?m)^Upgrading for \d+ s: step \d+ of", whole.manage("migrate").stdout)
    after = contents(whole)
    assert lost_rows(before, after) == []
    charges = {charge["id"]: charge for charge in after["ledger_charge"]}
    providers = {provider["id"]: provider["name"] for provider in after["catalog_provider"]}
    assert all(providers[charge["provider_id"]] == charge["provider_name"] for charge in charges.values())
    for turn in after["chat_turn"]:
        assert all(
            turn[name] == charges[turn["charge_id"]][name] for name in ("status", "model_name", "created_at")
        )

    command = killed._command()
    command["args"][1] = HERE / "migrate_with_kills.py"
    command["env"]["DJANGO_SETTINGS_MODULE"] = "chatsite.settings"
    run = subprocess.run(**command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    applied = [row for row in after.pop("django_migrations") if row not in before["django_migrations"]]
    assert {f"{row['app']}.{row['name']}: done but not recorded" for row in applied} <= set(
        run.stdout.splitlines()
    )
    assert "halfway" in run.stdout
    again = contents(killed)
    assert lost_rows(after, again) == []
    assert {table: len(again[table]) for table in after} == {
        table: len(rows) for table, rows in after.items()
    }
    assert schema(killed) == schema(whole)


@every_release
@every_database
def test_serve_answers_as_the_release_did_and_goes_on_from_there(
    release, database, old_site, gateway, lookups
):
    recording = read_recording(release, database)
    gateway.configure(api_key=API_KEYS["xark"])
    site = old_site(xark=gateway.base_url, genmux=lookups.base_url)
    site.settings |= provider_from_environment(gateway.base_url)
    (streaming,) = site.sql("SELECT * FROM ledger_charge WHERE status = 'streaming'")
    (unsettled,) = site.sql("SELECT * FROM ledger_charge WHERE lookup = 'pending'")
    browsers = {name: Browser(site) for name in recording["cookies"]}
    for name, browser in browsers.items():
        for cookie, value in recording["cookies"][name].items():
            browser.cookies.set(cookie, value, domain="127.0.0.1")

    def charge_now(charge):
        return site.sql(f"SELECT * FROM ledger_charge WHERE id = {charge['id']}")[0]

    # At first nothing sweeps the release's worker, so that its reply is still streaming, as was recorded.
    site.constants = QUICK_HASHES | {"chatsite.metering.heartbeat:MISSED_BEATS": 10**6}
    with site:
        assert "Upgrading the database" in site.log()
        wait_until(lambda: site.sql("SELECT id FROM console_foldstate WHERE checked_to IS NULL"))
        wait_until(lambda: not site.sql("SELECT id FROM ledger_charge WHERE NOT is_rolled_up"))
        for name, answers in recording["answers"].items():
            for path, answer in answers.items():
                if change := CHANGED_AMOUNTS.get((release, name, path)):
                    answer = answer.replace(*change)
                assert_same_answer(path, answer_of(browsers[name], path), answer)

    lookups.record = recording["late_record"]
    site.constants = QUICK_HASHES | BY_MARK["quick_heartbeat"]
    # Past any wait that the first start set for the next lookup.
    site.settings["TEST_NOW"] = datetime.fromisoformat(recording["now"]) + timedelta(hours=2)
    with site:
        chat = browsers["member"].get(f"/c/{recording['branched_chat']}/turns/").json()
        with browsers["member"].tab() as tab:
            assert tab.ask("And now? /tokens 5", chat["id"])["status"] == "complete"
        said = [turn[part] for turn in chat["turns"] for part in ("prompt", "answer")]
        sent = [message["content"] for message in gateway.requests()[-1]["messages"]]
        assert sent == [chat["choices"]["system"], *said, "And now? /tokens 5"]

        Browser(site).sign_in("member")
        form = {"username": "reviewer", "password1": PASSWORD, "password2": PASSWORD}
        assert (invited := Browser(site)).post(recording["invitation"], **form).status_code == 302
        assert invited.get("/admin/").status_code == 200

        wait_until(lambda: charge_now(unsettled)["basis"] == "settled")
        assert charge_now(unsettled)["provider_cost"] == parse_amount(str(lookups.record["cost"]))
        wait_until(lambda: charge_now(streaming)["status"] == "failed")
        assert (site.turn(streaming)["status"], site.turn(streaming)["answer"]) == (
            "failed",
            "A river begins as rain",
        )
        assert site.sql("SELECT payer FROM ledger_spend WHERE held <> 0") == []
    assert "Traceback" not in site.log()
