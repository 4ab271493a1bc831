"""The commands in docs/deployment.md that move a site from SQLite to PostgreSQL."""

import re
import shlex

from tests.accounts.people import Browser, add_users, public_settings
from tests.support.site import ROOT, Site, provider_settings

AWKWARD = "Tab\t, bell\a, line\u2028separator, 汉字 and 🙂"

SET_UP = """
Group.objects.all().delete()
readers = Group.objects.create(name="Readers")
readers.permissions.add(Permission.objects.get(codename="read_chats"))
ada = User.objects.get(username="ada")
ada.groups.add(readers, Group.objects.create(name="Cost reviewers"))
ada.user_permissions.add(Permission.objects.get(codename="view_charge"))
Invitation.objects.create(token_digest="x", note="Bob", group=readers, invited_by=ada)
Budget.objects.create(scope="site", period="month", amount=2**53 + 1)
User.objects.get(username="gone").delete()
"""

# Groups and permissions go by name, since their ids are each database's own.
EVERY_ROW = """
import json
from django.apps import apps
from django.core.serializers import serialize
for model in apps.get_models():
    if model not in (ContentType, Permission):
        rows = serialize(
            "python",
            model.objects.all(),
            use_natural_foreign_keys=True,
            use_natural_primary_keys=model is Group,
        )
        for row in rows:
            row["fields"].pop("revision", None)
            for name, value in row["fields"].items():
                if hasattr(value, "microsecond"):
                    row["fields"][name] = value.isoformat(timespec="milliseconds")
                elif name in ("groups", "permissions"):
                    value.sort()
            print(json.dumps(row, sort_keys=True, default=str))
"""


def follow_the_manual(site, url):
    manual = (ROOT / "docs/deployment.md").read_text("utf-8")
    block = re.search(r"### From SQLite to PostgreSQL.*?```sh\n(.*?)\n```", manual, re.DOTALL)[1]
    for step in re.split(r"\n| && ", block):
        if step.startswith("export DATABASE_URL="):
            site.settings["DATABASE_URL"] = url
        else:
            site.manage(*shlex.split(step)[1:])


def test_everything_arrives_and_a_new_user_inherits_nothing(tmp_path, gateway, postgres):
    site = Site(tmp_path, **public_settings() | provider_settings(gateway))
    with site:
        add_users(site, ada={}, gone={})
        ada, guest = Browser(site).sign_in("ada"), Browser(site)
        chats = {}
        for name, browser in {"ada": ada, "guest": guest, "gone": Browser(site).sign_in("gone")}.items():
            with browser.tab() as tab:
                chats[name] = tab.ask(AWKWARD)["chat"]
                tab.ask("/fault error", chats[name])
    site.shell(SET_UP)
    site.manage("seed_demo", "--replies", 50)
    before = sorted(site.shell(EVERY_ROW).splitlines())
    follow_the_manual(site, postgres.new_database())
    assert sorted(site.shell(EVERY_ROW).splitlines()) == before
    assert site.sql("SELECT amount FROM ledger_budget") == [{"amount": 2**53 + 1}]

    with site:
        for name, browser in {"ada": ada, "guest": guest}.items():
            with browser.tab() as tab:
                assert tab.ask("And now?", chats[name])["status"] == "complete"
            assert gateway.requests()[-1]["messages"][0]["content"] == AWKWARD
        add_users(site, newcomer={})
        assert Browser(site).sign_in("newcomer").get(f"/c/{chats['gone']}/").status_code == 404
