"""A site open to guests, with nothing set but its address."""

from contextlib import ExitStack
from uuid import UUID

import pytest

from chatsite.chat import limits
from chatsite.money import parse_amount
from tests.accounts.people import Browser, add_users, public_settings
from tests.conftest import _database
from tests.gateway.harness import wait_until
from tests.support.site import Site, new_id, provider_settings

# With no usage reported a reply is priced at these rates, so that two use up a guest's budget.
DEAR = {"CHATSITE_PRICE_INPUT": "0", "CHATSITE_PRICE_OUTPUT": "90"}
WHOLE_CAP = "/pace 0 /fault nousage /tokens 5000"


@pytest.fixture(scope="module")
def demo(tmp_path_factory, shared_gateway):
    settings = _database() | public_settings() | provider_settings(shared_gateway)
    with Site(tmp_path_factory.mktemp("demo"), **settings) as site:
        yield site
        assert "Traceback" not in site.log()


def spend_until_refused(site, address):
    """As a new guest. Returns the refusal."""
    with site.connect(headers={"X-Forwarded-For": address}) as tab:
        while (frame := tab.ask(WHOLE_CAP))["type"] == "end":
            pass
    assert frame["code"] == "over_budget"
    return frame["message"]


def assert_spent(site, dollars):
    assert 0.95 * parse_amount(dollars) < sum(c["counted"] for c in site.charges()) <= parse_amount(dollars)


def test_default_budgets_hold_for_a_guest_an_address_and_the_site(new_site, gateway):
    site = new_site(**public_settings() | provider_settings(gateway) | DEAR)
    assert "your daily guest budget ($0.10)" in spend_until_refused(site, "2001:db8::1")
    assert site.charges()[0]["output_cap"] == 1024
    assert_spent(site, "0.10")

    # Each has cleared the cookie, taken another address in the /64, and claims to come from elsewhere.
    refusals = [spend_until_refused(site, f"192.0.2.{number}, 2001:db8::{number}:2") for number in range(6)]
    assert "your network address's daily budget ($0.50)" in refusals[-1]
    assert_spent(site, "0.50")

    refusals = [spend_until_refused(site, f"2001:db8:0:{number}::1") for number in range(1, 50)]
    assert "the site's daily budget ($5.00)" in refusals[-1]
    assert_spent(site, "5")
    assert len(gateway.calls()) == len(site.charges())


def test_forwarded_address_buys_nothing_without_a_trusted_proxy(new_site, gateway):
    site = new_site(
        **public_settings() | provider_settings(gateway) | DEAR | {"CHATSITE_TRUSTED_PROXIES": None}
    )
    refusals = [spend_until_refused(site, f"192.0.2.{number}") for number in range(7)]
    assert "your network address's daily budget" in refusals[-1]
    assert_spent(site, "0.50")


def test_guest_may_run_only_a_few_replies_at_once(demo, gateway):
    with demo.connect() as tab:
        chats = []
        for _ in range(limits.REPLIES_AT_ONCE):
            chats.append(tab.send("/stall 60"))
            tab.until("start")
        assert tab.ask("One more")["code"] == "too_many_replies"
        tab.write(type="stop", chat=chats[0])
        tab.until("end")
        assert tab.ask("Now")["status"] == "complete"


def test_guest_may_send_only_so_many_messages_a_minute(demo, gateway):
    with demo.connect() as tab:
        frames = [tab.ask("/pace 0 /say Hi") for _ in range(limits.MESSAGES_PER_MINUTE + 1)]
    assert [frame.get("code") for frame in frames] == [None] * limits.MESSAGES_PER_MINUTE + [
        "too_many_messages"
    ]


def test_clearing_cookies_does_not_buy_more_messages_a_minute(demo, gateway):
    codes = []
    for _ in range(limits.MESSAGES_PER_ADDRESS + 1):
        with demo.connect(headers={"X-Forwarded-For": "203.0.113.60"}) as tab:
            codes.append(tab.ask("/pace 0 /say Hi").get("code"))
    assert codes == [None] * limits.MESSAGES_PER_ADDRESS + ["too_many_messages"]


@pytest.mark.parametrize(
    ("cookie", "limit"),
    [("chatsite_visitor=one", limits.SOCKETS_PER_VISITOR), (None, limits.SOCKETS_PER_ADDRESS)],
    ids=["visitor", "address"],
)
def test_open_sockets_are_limited(demo, cookie, limit):
    address = {"X-Forwarded-For": f"192.0.2.{limit}"}
    with ExitStack() as stack:
        for _ in range(limit):
            tab = stack.enter_context(demo.connect(cookie, headers=address))
            tab.write(type="ping")
            tab.until("pong")
        with demo.connect(cookie, headers=address) as extra:
            assert extra.until("error")["code"] == "too_many_sockets"
        Browser(demo, "198.51.100.1").tab().close()


def test_crawler_creates_no_rows(demo):
    tables = ["accounts_visitor", "django_session", "chat_chat", "ledger_chatsession", "axes_accessattempt"]

    def counts():
        return [demo.sql(f"SELECT COUNT(*) AS n FROM {table}") for table in tables]

    before, crawler = counts(), Browser(demo)
    for path in [
        "/",
        "/",
        f"/c/{new_id()}/",
        "/admin/",
        "/admin/login/",
        "/accounts/sign-in/",
        "/robots.txt",
    ]:
        assert crawler.get(path).status_code < 500
    for path in ["/accounts/sign-out/", "/accounts/join/a/", "/accounts/recover/MQ/a-b/"]:
        assert crawler.get(path).status_code < 500
    with crawler.tab() as tab:
        tab.write(type="watch", chat=new_id())
        tab.until("idle")
    assert counts() == before


def test_guests_cookie_is_out_of_scripts_reach_and_renews(demo):
    browser = Browser(demo)
    first, second = (
        next(c for c in browser.get("/").headers.get_list("set-cookie") if c.startswith("chatsite_visitor"))
        for _ in range(2)
    )
    assert first.split(";")[0] == second.split(";")[0]
    assert all(part in second for part in ("HttpOnly", "SameSite=Lax", "Max-Age=31536000"))


def test_retention_deletes_idle_guests_chats_but_no_charge_local_chat_or_account(new_site, gateway):
    def chat_of(browser):
        with browser.tab() as tab:
            return tab.ask("/pace 0 Hello")["chat"]

    def kept():
        return {str(UUID(str(row["session_id"]))) for row in site.sql("SELECT session_id FROM chat_chat")}

    def age(days):
        imports = "from datetime import timedelta; from django.db.models import F"
        site.shell(f"{imports}; Chat.objects.update(updated_at=F('updated_at') - timedelta({days}))")

    def restart(**settings):
        site.stop()
        site.settings |= settings
        site.start()

    site = new_site(**provider_settings(gateway))
    adas = Browser(site)
    local, adopted = chat_of(Browser(site)), chat_of(adas)
    restart(CHATSITE_PUBLIC_URL=site.url, CHATSITE_ACCESS="guests")
    add_users(site, ada={})
    members, idle = chat_of(adas.sign_in("ada")), chat_of(Browser(site))
    age(days=1.1)
    recent = chat_of(Browser(site))
    age(days=6)
    figures = [(charge["id"], charge["cost"]) for charge in site.charges()]
    restart()
    wait_until(lambda: idle not in kept())
    assert kept() == {local, adopted, members, recent}
    restart(CHATSITE_ACCOUNT_RETENTION_DAYS=7)
    wait_until(lambda: members not in kept())
    assert kept() == {local, adopted, recent}
    assert len(site.sql("SELECT * FROM chat_turn")) == 3
    assert [(charge["id"], charge["cost"]) for charge in site.charges()] == figures
