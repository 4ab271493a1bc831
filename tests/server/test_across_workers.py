"""Two servers on one PostgreSQL and one Redis, so that each test chooses the worker that it talks to."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest

from chatsite import money
from tests.gateway.harness import run_gateway
from tests.server.replies import ENDLESS, assert_counts, start_endless, watch
from tests.support.site import PATIENCE, Site, new_id, provider_settings


@pytest.fixture(scope="module")
def provider():
    with run_gateway("genmux", settle_delay=0.5) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def servers(tmp_path_factory, postgres, redis, provider):
    folder = tmp_path_factory.mktemp("pair")
    settings = provider_settings(provider, "genmux") | {
        "DATABASE_URL": postgres.new_database(),
        "REDIS_URL": redis.url,
        "CHATSITE_UNIT_RATE": "0.001",
    }
    with Site(folder, **settings) as one, Site(folder, **settings) as other:
        yield one, other
        assert "Traceback" not in one.log() + other.log()


@pytest.fixture
def tabs(servers, provider):
    """One visitor's two tabs, each on its own worker."""
    provider.reset()
    with servers[0].connect() as here, servers[1].connect(here.cookie) as there:
        yield here, there
    provider.wait_until_idle()


def test_a_reply_is_stopped_through_another_worker_and_settled_for_both(servers, tabs, provider):
    here, there = tabs
    here.write(type="watch", chat=None)
    chat = start_endless(here)
    watch(there, chat)
    there.write(type="stop", chat=chat)
    assert here.until("end") == there.until("end")
    assert here.frames[-1]["status"] == "stopped" and here.text() == there.text()

    assert [tab.until("cost")["cost"]["basis"] for tab in tabs] == ["settled"] * 2
    (call,) = provider.wait_until_idle()
    assert call["outcome"] == "cancelled"
    assert servers[0].closed_charge(chat)["cost"] == money.to_units(Decimal(call["cost_usd"]))


def test_a_tab_that_shows_the_chat_hears_each_reply_from_another_worker_whole(tabs):
    here, there = tabs
    there.write(type="watch", chat=(chat := new_id()))
    there.until("idle")
    for _ in range(3):
        here.ask("/count 40 /pace 50", chat)
        assert there.until("end")["status"] == "complete"
        assert_counts(there.text(), 40)


def test_a_dropped_tab_resumes_on_another_worker_with_nothing_missing_or_doubled(tabs, provider):
    here, there = tabs
    chat = here.send("/count 100 /pace 50", id=(id := new_id()))
    here.until("delta")
    here.drop()
    there.send("/count 100 /pace 50", chat, id=id)
    assert there.until("end")["status"] == "complete"
    assert_counts(there.text(), 100)
    assert len(provider.calls()) == 1


def test_a_reply_runs_until_its_last_listener_on_any_worker_leaves(servers, tabs):
    here, there = tabs
    chat = start_endless(here)
    watch(there, chat)
    here.close()
    for _ in range(10):
        assert there.until("delta", "end")["type"] == "delta"
    there.close()
    assert servers[0].closed_charge(chat)["status"] == "abandoned"


def test_another_visitor_can_neither_hear_nor_stop_it(servers, tabs):
    chat = start_endless(tabs[0])
    with servers[1].connect() as stranger:
        for kind in ("watch", "stop"):
            stranger.write(type=kind, chat=chat)
            assert stranger.until("error", "start")["code"] == "not_your_chat"
    assert servers[0].charges(chat)[0]["stop_request"] == ""


def test_sends_that_race_into_one_chat_start_one_reply(servers, tabs):
    chat = new_id()
    for tab in tabs:
        tab.send(ENDLESS, chat)
    assert {tab.until("start", "error").get("code") for tab in tabs} == {None, "busy"}
    assert len(servers[0].charges(chat)) == 1


def test_the_live_view_lists_and_stops_another_workers_reply(servers, tabs):
    chat = start_endless(tabs[0])
    (charge,) = servers[0].charges(chat)
    with httpx.Client(base_url=servers[1].url, trust_env=False, timeout=PATIENCE) as operator:

        def submit(path, **fields):
            token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', operator.get(path).text)[1]
            assert operator.post(path, data=fields | {"csrfmiddlewaretoken": token}).status_code == 302

        link, password = re.search(r"one-time link: (\S+)", servers[1].log())[1], "a long enough phrase"
        submit(link, username="operator", password1=password, password2=password)
        assert chat[:8] in operator.get("/admin/live/").text
        submit("/admin/live/", stop=charge["id"])
    assert tabs[0].until("end")["cause"] == "operator"


def test_a_budget_holds_across_workers(tmp_path, postgres, redis, gateway):
    # One reply's hold is about $0.0105.
    settings = {
        "DATABASE_URL": postgres.new_database(),
        "REDIS_URL": redis.url,
        "CHATSITE_DAILY_BUDGET": "0.025",
    }
    settings |= provider_settings(gateway)
    with Site(tmp_path, **settings) as one, Site(tmp_path, **settings) as other:
        tabs = [site.connect() for site in (one, other) * 6]
        with ThreadPoolExecutor(len(tabs)) as threads:
            list(threads.map(lambda tab: tab.send(ENDLESS), tabs))
        answers = [tab.until("delta", "error").get("code") for tab in tabs]
        assert (answers.count(None), answers.count("over_budget")) == (3, 9)
        assert sum(charge["hold"] for charge in one.charges()) <= money.parse_amount("0.025")
        assert len(gateway.calls()) == 3
    logged = re.findall(r"^\{.*", one.log() + other.log(), re.MULTILINE)
    assert sorted(json.loads(line)["id"] for line in logged) == [charge["id"] for charge in one.charges()]
