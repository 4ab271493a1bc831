"""What signing in and out does to chats, spend and sockets that are already open."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis
from websockets.exceptions import ConnectionClosed

from tests.accounts.people import PASSWORD, Browser, add_users, public_settings
from tests.conftest import _database
from tests.gateway.harness import wait_until
from tests.support.site import Site, provider_settings

NAMES = ["keeps", "blocked", "leaves", "changes", "deactivated", "deleted", "guessed", "reset", "expired"]
OPERATOR = {"is_staff": True, "is_superuser": True}
RECONNECT = 4401
ENDLESS = "/pace 20 /count 1000"


@pytest.fixture(scope="module")
def public(tmp_path_factory, shared_gateway):
    settings = _database() | public_settings() | provider_settings(shared_gateway)
    with Site(tmp_path_factory.mktemp("public"), **settings) as site:
        add_users(site, operator=OPERATOR, **{name: {} for name in NAMES})
        yield site
        assert "Traceback" not in site.log()


@pytest.fixture(scope="module")
def operator(public):
    return Browser(public).sign_in("operator")


def close_code(tab):
    with pytest.raises(ConnectionClosed) as closed:
        tab.until()
    return closed.value.rcvd.code


def spend_of(site, visitor_id):
    return sum(
        row["counted"] for row in site.sql(f"SELECT * FROM ledger_spend WHERE payer = 'visitor:{visitor_id}'")
    )


def wait_for_subscribers(redis, count):
    with Redis.from_url(redis.url) as client:
        wait_until(
            lambda: sum(n for _, n in client.pubsub_numsub(*client.pubsub_channels("*workers"))) >= count
        )


def test_guest_who_signs_in_keeps_chats_and_spend_and_takes_them_along_on_leaving(public, gateway):
    browser = Browser(public)
    with browser.tab() as tab:
        chat = tab.ask("/say Remember this")["chat"]
        (before,) = public.charges(chat)
        browser.sign_in("keeps")
        assert close_code(tab) == RECONNECT
    with browser.tab() as tab:
        assert tab.ask("And then?", chat)["status"] == "complete"
    assert gateway.requests()[-1]["messages"][1]["content"] == "Remember this"
    first, second = public.charges(chat)
    assert first["visitor_id"] == second["visitor_id"] != before["visitor_id"]
    assert spend_of(public, first["visitor_id"]) == first["counted"] + second["counted"]
    (address,) = public.sql(f"SELECT * FROM ledger_spend WHERE payer = 'address:{before['address']}'")
    assert address["counted"] >= before["counted"] > 0

    assert browser.get(f"/c/{chat}/").status_code == 200
    browser.post("/accounts/sign-out/")
    assert browser.get(f"/c/{chat}/").status_code == 404
    with browser.tab() as tab:
        assert tab.ask("Still mine?", chat)["code"] == "not_your_chat"


def test_signing_in_and_out_does_not_lift_a_block(public, gateway):
    browser = Browser(public)
    with browser.tab() as tab:
        (charge,) = public.charges(tab.ask("Hello")["chat"])
    public.sql(f"UPDATE accounts_visitor SET is_blocked = TRUE WHERE id = {charge['visitor_id']}")
    with browser.sign_in("blocked").tab() as tab:
        assert tab.ask("Hello")["code"] == "blocked"
    browser.post("/accounts/sign-out/")
    with browser.tab() as tab:
        assert tab.ask("Hello")["code"] == "blocked"


def test_signing_out_closes_that_browsers_sockets_and_stops_its_reply(public, gateway):
    browser, phone = Browser(public).sign_in("leaves"), Browser(public).sign_in("leaves")
    with browser.tab() as tab, phone.tab() as phones_tab:
        chat = tab.send(ENDLESS)
        tab.until("delta")
        browser.post("/accounts/sign-out/")
        assert close_code(tab) == RECONNECT
        assert gateway.wait_until_idle()[0]["outcome"] == "cancelled"
        assert public.closed_charge(chat)["status"] == "abandoned"
        assert phones_tab.ask("Hello", chat)["status"] == "complete"


def test_password_change_closes_the_other_browsers_sockets(public, gateway):
    browser, new = Browser(public).sign_in("changes"), "nine yellow teapots"
    with Browser(public).sign_in("changes").tab() as tab:
        browser.post("/accounts/password/", old_password=PASSWORD, new_password1=new, new_password2=new)
        assert close_code(tab) == RECONNECT
    assert browser.get("/accounts/password/changed/").status_code == 200


@pytest.mark.parametrize(("name", "page"), [("deactivated", "change"), ("deleted", "delete")])
def test_removing_a_user_closes_their_sockets_and_keeps_their_charges(public, gateway, operator, name, page):
    (user,) = public.sql(f"SELECT id FROM auth_user WHERE username = '{name}'")
    with Browser(public).sign_in(name).tab() as tab:
        chat = tab.send(ENDLESS)
        tab.until("delta")
        response = operator.post(f"/admin/auth/user/{user['id']}/{page}/", username=name, post="yes")
        assert response.status_code == 302
        assert close_code(tab) == RECONNECT
    assert public.closed_charge(chat)["status"] == "abandoned"


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("reset", "UPDATE auth_user SET password = 'another' WHERE username = 'reset'"),
        ("expired", "UPDATE django_session SET expire_date = '2020-01-01' WHERE session_key = '{session}'"),
    ],
)
def test_sign_in_that_ends_outside_the_server_closes_its_sockets(public, operator, name, change):
    browser = Browser(public).sign_in(name)
    with browser.tab() as tab, operator.tab() as operators_tab:
        public.sql(change.format(session=browser.cookies["sessionid"]))
        assert close_code(tab) == RECONNECT
        operators_tab.write(type="ping")
        operators_tab.until("pong")


def test_burst_of_guesses_gets_no_more_tries_and_holds_up_no_reply(public, gateway):
    def guess(password):
        return Browser(public, "192.0.2.7").post("/accounts/sign-in/", username="guessed", password=password)

    with Browser(public).tab() as tab, ThreadPoolExecutor(12) as threads:
        guesses = [threads.submit(guess, f"wrong {number}") for number in range(12)]
        assert tab.ask("Hello")["status"] == "complete"
    assert sorted(each.result().status_code for each in guesses) == [200] * 4 + [429] * 8
    assert [row["failures_since_start"] for row in public.sql("SELECT * FROM axes_accessattempt")] == [5]


def test_signing_out_reaches_a_socket_on_another_worker(new_site, gateway, redis):
    settings = public_settings("accounts") | provider_settings(gateway) | {"REDIS_URL": redis.url}
    first = new_site(**settings)
    second = new_site(**settings | {"port": None})
    add_users(first, ada={})
    browser = Browser(first).sign_in("ada")
    wait_for_subscribers(redis, 2)
    with second.connect(browser.cookie_header()) as tab:
        assert tab.ask("Hello")["status"] == "complete"
        browser.post("/accounts/sign-out/")
        assert close_code(tab) == RECONNECT


def test_two_sites_on_one_redis_do_not_hear_each_other(tmp_path, gateway, redis):
    def page_of_first_user(site):
        add_users(site, ada={})
        browser = Browser(site).sign_in("ada")
        tab = browser.tab()
        tab.write(type="watch")
        tab.write(type="ping")
        tab.until("pong")
        return browser, tab

    def site_in(folder, **more):
        settings = public_settings("accounts") | provider_settings(gateway) | {"REDIS_URL": redis.url}
        return Site(tmp_path / folder, **settings | more)

    with site_in("ours") as ours, site_in("ours") as our_second, site_in("theirs") as theirs:
        (browser, page), (_, their_page) = page_of_first_user(ours), page_of_first_user(theirs)
        wait_for_subscribers(redis, 3)
        with page, their_page, our_second.connect(browser.cookie_header()) as tab:
            their_page.ask("Their secret")
            tab.ask("Our own")
            assert page.until("activity")["title"] == "Our own"


def test_in_local_mode_the_browser_stays_the_visitor(new_site, gateway):
    site = new_site(**provider_settings(gateway))
    path = site.wait_for_log(rf"{site.url}(/accounts/join/\S+)")[1]
    browser = Browser(site)
    with browser.tab() as tab:
        chat = tab.ask("Before")["chat"]
        assert browser.post(path, username="ada", password1=PASSWORD, password2=PASSWORD).is_redirect
        assert tab.ask("Signed in", chat)["status"] == "complete"
    with browser.tab() as tab:
        assert tab.ask("In a new tab", chat)["status"] == "complete"
    browser.post("/accounts/sign-out/")
    assert browser.get(f"/c/{chat}/").status_code == 200
    assert len(site.sql("SELECT * FROM accounts_visitor")) == 1
