"""Has a release write a database of each kind, and keeps their dumps and what it answered about them.

    python -m tests.upgrade.record CHECKOUT

The checkout needs its own .venv, and is only read.
"""

import json
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.accounts.people import Browser, add_users
from tests.gateway.harness import run_gateway, wait_until
from tests.support.services import Postgres
from tests.support.site import new_id
from tests.upgrade.releases import (
    API_KEYS,
    PROVIDER_URL,
    RELEASES,
    DatedSite,
    answer_of,
    migration_digests,
    provider_from_environment,
)

# In the site's time zone, these fall in two months.
FIRST_DAY, SECOND_DAY = "2026-05-31T09:00:00+00:00", "2026-05-31T16:00:00+00:00"
AFTERWARDS = "2026-05-31T17:00:00+00:00"

SET_UP = """
from chatsite.accounts.invitations import issue
from chatsite.catalog.keys import encrypt
key = encrypt({key!r})
provider = Provider.objects.create(name="GenMux", profile="genmux", base_url={url!r}, encrypted_key=key)
for name in ("scripted", "deepseek-v4-flash"):
    provider.models.create(name=name)
Budget.objects.create(scope="site", period="month", amount=2 * 10**11)
Budget.objects.create(scope="session", amount=10**10)
member = Visitor.objects.get(user__username="member")
Budget.objects.create(scope="visitor", visitor=member, amount=3 * 10**10)
operator = User.objects.get(username="operator")
print(issue(Invitation(note="a reviewer", group=Group.objects.get(), invited_by=operator)).path)
"""


def say(tab, text, chat, status="complete", **fields):
    """Returns the turn's id."""
    end = tab.ask(text, chat, **fields)
    assert end.get("status") == status, end
    return end["id"]


def stop(tab, text, chat, **fields):
    tab.send(f"{text} /tokens 60 /pause 120@6", chat, **fields)
    tab.until("delta")
    tab.write(type="stop", chat=chat)
    return tab.until("end")["id"]


def spend_pretend_money(browsers):
    for name in ("member", "guest"):
        with browsers[name].tab() as tab:
            say(tab, "A first try /tokens 12", chat := new_id())
            stop(tab, "And another", chat)


def write_branches(tab, chat):
    first = say(tab, "Branches /think 5 /tokens 12", chat, system="Answer briefly.")
    second = say(tab, '/say 你好 🙂 "quoted", it\'s 100% <b>\\n</b>\n\n$x^2$', chat)
    say(tab, "", chat, redo=second)
    say(tab, "An edit /tokens 8", chat, redo=second)
    stopped = stop(tab, "To be continued", chat, after=first)
    tab.write(**{"type": "send", "chat": chat, "id": new_id(), "continue": stopped})
    assert tab.until("end")["status"] == "complete"


def spend_real_money(site, browsers, genmux):
    """Returns the chat that has branches."""
    query = "SELECT m.id FROM catalog_model m JOIN catalog_provider p ON p.id = provider_id"
    in_units, doomed = (row["id"] for row in site.sql(f"{query} WHERE profile = 'genmux' ORDER BY m.id"))
    with (member := browsers["member"]).tab() as tab:
        write_branches(tab, branched := new_id())
        assert member.post(f"/c/{branched}/pin/", pinned="true").is_success
        say(tab, "Endings /tokens 30", chat := new_id(), "truncated", max_tokens=10)
        say(tab, "/fault cut 5", chat, "failed", max_tokens=0)
        say(tab, "/fault 400", chat, "failed")
        say(tab, "To be deleted /tokens 9", chat := new_id())
        assert member.post(f"/c/{chat}/delete/").is_success
        say(tab, "On a model that will be deleted /tokens 7", new_id(), model=doomed)
        say(tab, "In the provider's own unit /tokens 11", chat := new_id(), model=in_units)
        wait_until(lambda: not site.sql("SELECT id FROM ledger_charge WHERE lookup = 'pending'"))
        genmux.configure(settle_delay=3600)
        stop(tab, "Not settled", chat)
    site.shell(f"Model.objects.get(pk={doomed}).delete()")
    with browsers["guest"].tab() as tab:
        say(tab, "=1+1 /tokens 10", chat := new_id())
        tab.send("The tab closes /tokens 60 /pause 120@4", chat)
        tab.until("delta")
    wait_until(lambda: site.charges(chat)[-1]["status"] == "abandoned")
    return branched


def paths_to_ask(browsers):
    reports = [
        f"/admin/{page}?range=all&money={money}"
        for page in ("", "ledger/chatsession/", "accounts/visitor/")
        for money in ("usd", "pretend", "genmux unit")
    ]
    downloads = [
        f"/admin/export/download/?by={by}" for by in ("charge", "session", "visitor", "day", "model")
    ]
    paths = {"operator": [*reports, *downloads, "/admin/ledger/budget/"]}
    for name in ("member", "guest"):
        chats = [chat["id"] for chat in browsers[name].get("/chats/export.json").json() if "title" in chat]
        of_chats = [f"/c/{chat}/{part}" for chat in chats for part in ("turns/", "export.md", "export.json")]
        paths[name] = ["/chats/", "/chats/export.json", "/usage/", *of_chats]
    return paths


def record(site, xark, genmux):
    browsers = {name: Browser(site) for name in ("operator", "member", "guest")}
    site.settings["TEST_NOW"] = FIRST_DAY
    with site:
        add_users(site, operator={"is_staff": True, "is_superuser": True}, member={})
        browsers["operator"].sign_in("operator")
        browsers["member"].sign_in("member")
        spend_pretend_money(browsers)
    site.settings |= {"TEST_NOW": SECOND_DAY} | provider_from_environment(xark.base_url)
    invitation = site.shell(SET_UP.format(url=genmux.base_url, key=API_KEYS["genmux"])).strip()
    with site:
        branched = spend_real_money(site, browsers, genmux)
        with browsers["guest"].tab() as tab:
            tab.send("Still streaming /tokens 60 /pause 120@5")
            tab.until("delta")
            wait_until(lambda: site.turn(site.charges()[-1])["answer"] == "A river begins as rain")
            wait_until(lambda: not site.sql("SELECT id FROM ledger_charge WHERE NOT is_rolled_up"))
            answers = {
                name: {path: answer_of(browsers[name], path) for path in paths}
                for name, paths in paths_to_ask(browsers).items()
            }
            site.kill()
    genmux.configure(settle_delay=0, api_key="")
    (unsettled,) = site.sql("SELECT generation_id FROM ledger_charge WHERE lookup = 'pending'")
    late = genmux.http.get(f"/v1/generations/{unsettled['generation_id']}")
    return {
        "now": AFTERWARDS,
        "cookies": {name: dict(browser.cookies) for name, browser in browsers.items()},
        "invitation": invitation,
        "branched_chat": branched,
        "late_record": late.raise_for_status().json(),
        "answers": answers,
    }


def dump(site, postgres):
    if url := site.settings["DATABASE_URL"]:
        command = [postgres.server.with_name("pg_dump"), "--no-owner", "--rows-per-insert=100", url]
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        # Comments, psql's own commands, and settings that other versions of PostgreSQL may lack.
        text = re.sub(r"(?m)^(--.*|\\(un)?restrict .*|SET .*;)\n+", "", text).replace(";\n\n\n", ";\n")
    else:
        with site.connection() as connection:
            text = "\n".join(connection.iterdump()) + "\n"
    for provider in site.sql("SELECT base_url, profile, origin FROM catalog_provider"):
        name = "demo" if provider["origin"] == "demo" else provider["profile"]
        text = text.replace(provider["base_url"], PROVIDER_URL.format(name))
    return text


def save(path, data):
    path.write_text(json.dumps(data, indent=1, ensure_ascii=False) + "\n")


def main(checkout):
    folder = RELEASES / tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    folder.mkdir(parents=True, exist_ok=True)
    save(folder / "migrations.json", migration_digests(checkout))
    release = {"python": checkout / ".venv/bin/python", "PYTHONDONTWRITEBYTECODE": 1}
    with Postgres() as postgres:
        for database, url in {"sqlite": None, "postgresql": postgres.new_database()}.items():
            with (
                tempfile.TemporaryDirectory() as data,
                run_gateway("xark", api_key=API_KEYS["xark"]) as xark,
                run_gateway("genmux", api_key=API_KEYS["genmux"], hide_prices=True) as genmux,
            ):
                site = DatedSite(data, DATABASE_URL=url, **release)
                save(folder / f"{database}.json", record(site, xark, genmux))
                (folder / f"{database}.sql").write_text(dump(site, postgres))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
