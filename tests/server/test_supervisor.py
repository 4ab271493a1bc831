import pytest

from tests.gateway.harness import wait_until
from tests.server.replies import TOKEN, assert_ledger_is_whole, logged_replies, metrics, start_endless
from tests.server.wire import is_alive, served_by, workers_of
from tests.support.site import provider_settings


@pytest.fixture
def site(new_site, gateway, postgres, redis):
    settings = {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
    return new_site(
        options=["--workers", 2], CHATSITE_METRICS_TOKEN=TOKEN, **settings, **provider_settings(gateway)
    )


def tab_on_each_worker(site):
    tabs = {}
    for worker in workers_of(site):
        with served_by(site, worker):
            tabs[worker] = site.connect()
    return tabs


def test_a_killed_worker_is_replaced_and_its_reply_closed_and_metrics_add_up(site, gateway):
    (doomed, doomed_tab), (_, tab) = tab_on_each_worker(site).items()
    for each in (doomed_tab, tab):
        each.ask("/tokens 10")
    lost, kept = start_endless(doomed_tab), start_endless(tab)
    wait_until(lambda: metrics(site)["chatsite_streams",] == 2)
    wait_until(lambda: site.charges(lost)[0]["delivered_tokens"])
    doomed.kill()
    assert site.closed_charge(lost)["cause"] == "crash"
    wait_until(lambda: len(workers_of(site)) == 2 and doomed not in workers_of(site))
    wait_until(lambda: metrics(site)["chatsite_streams",] == 1)

    tab.write(type="stop", chat=kept)
    assert tab.until("end")["status"] == "stopped"
    for each in tab_on_each_worker(site).values():
        assert each.ask("/tokens 10")["status"] == "complete"
    wait_until(lambda: metrics(site)["chatsite_replies_total", "", "complete"] == 4)
    found = metrics(site)
    billed = sum(float(call["cost_usd"]) for call in gateway.calls() if call["outcome"] == "stop")
    assert found["chatsite_spend_total", "reported", "usd"] == pytest.approx(billed)
    assert (found["chatsite_stop_seconds_count",], found["chatsite_first_token_seconds_count",]) == (1, 5)
    assert found["chatsite_replies_total", "crash", "failed"] == 1
    assert [line["cause"] for line in logged_replies(site, lost)] == ["crash"]
    assert_ledger_is_whole(site, gateway)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_workers_close_their_charges_and_end_with_the_supervisor(site, gateway, ending):
    tabs = tab_on_each_worker(site)
    for tab in tabs.values():
        start_endless(tab)
    getattr(site, ending)()
    assert [tab.until("end")["cause"] for tab in tabs.values()] == ["shutdown"] * 2
    wait_until(lambda: not any(map(is_alive, tabs)))
    assert_ledger_is_whole(site, gateway)
    assert "Traceback" not in site.log()
