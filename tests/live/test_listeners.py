"""When nobody listens, nothing generates."""

import signal

import pytest

from chatsite.money import parse_amount
from tests.gateway.harness import wait_until
from tests.support.site import provider_settings

LONG = "/count 4000 /pace 50"


def counts_up(text):
    return text.split() == [str(number + 1) for number in range(len(text.split()))] != []


def test_stop_closes_upstream_and_keeps_the_text_with_an_estimate_and_a_ceiling(site, gateway):
    with site.connect() as tab:
        chat = tab.send(LONG)
        tab.until("delta")
        tab.write(type="stop", chat=chat)
        end = tab.until("end")
    charge, (call,) = site.closed_charge(chat), gateway.wait_until_idle()
    assert (end["status"], end["cost"]["basis"], call["outcome"]) == ("stopped", "estimated", "cancelled")
    assert end["cost"]["label"].startswith("≈ $0.0")
    assert site.turn(charge)["answer"] == tab.text()
    assert 0 < charge["cost"] < charge["ceiling"] == charge["counted"]
    assert parse_amount(call["cost_usd"]) <= charge["ceiling"]


def test_stop_while_headers_are_withheld(site, gateway):
    with site.connect() as tab:
        chat = tab.send("/stall 60")
        gateway.wait_for_call()
        tab.write(type="stop", chat=chat)
        assert (tab.until("end")["status"], tab.text()) == ("stopped", "")
    gateway.wait_for_call(lambda call: call["disconnected_at"])
    assert site.closed_charge(chat)["ceiling"]


def test_closing_the_tab_abandons_the_reply(site, gateway):
    with site.connect() as tab:
        chat = tab.send(LONG)
        tab.until("delta")
    charge = site.closed_charge(chat)
    assert (charge["status"], charge["basis"]) == ("abandoned", "estimated")
    assert charge["input_tokens"] and charge["output_tokens"]
    assert gateway.wait_until_idle()[0]["outcome"] == "cancelled"


@pytest.mark.parametrize("after", [None, "start", "delta"])
def test_stop_and_close_in_one_instant_make_one_charge(site, gateway, after):
    with site.connect() as tab:
        chat = tab.send(LONG)
        if after:
            tab.until(after)
        tab.write(type="stop", chat=chat)
    assert site.closed_charge(chat)["status"] == "stopped"
    assert all(call["outcome"] == "cancelled" for call in gateway.wait_until_idle())


def test_second_tab_sees_the_reply_outlasts_the_first_and_can_stop_it(site):
    with site.connect() as first, site.connect(first.cookie) as second:
        chat = first.send(LONG)
        first.until("delta")
        second.write(type="watch", chat=chat)
        assert second.until("start")["prompt"] == LONG
        first.close()
        for _ in range(10):
            second.until("delta")
        second.write(type="stop", chat=chat)
        assert second.until("end")["status"] == "stopped"
    assert counts_up(second.text())
    assert second.text() == site.turn(site.closed_charge(chat))["answer"]


def test_three_tabs_send_at_once_and_one_reply_runs(site, gateway):
    with site.connect() as one, site.connect(one.cookie) as two, site.connect(one.cookie) as three:
        tabs, chat = [one, two, three], one.ask("Hello")["chat"]
        for tab in tabs:
            tab.write(type="watch", chat=chat)
            tab.until("idle")
        for tab in tabs:
            tab.send(LONG, chat)
        refusals = wait_for_refusals(tabs)
        three.write(type="stop", chat=chat)
        ends = [tab.until("end") for tab in tabs]
    assert refusals == ["busy", "busy"]
    assert {(end["id"], end["status"]) for end in ends} == {(ends[0]["id"], "stopped")}
    assert one.text() == two.text() == three.text()
    assert len(gateway.calls()) == 2


def wait_for_refusals(tabs):
    while len(codes := [frame["code"] for tab in tabs for frame in tab.frames if "code" in frame]) < 2:
        for tab in tabs:
            tab.until("delta", "error")
    return codes


def test_tab_on_another_chat_hears_only_that_it_runs_and_does_not_keep_it_alive(site):
    with site.connect() as first, site.connect(first.cookie) as second:
        second.write(type="watch", chat=None)
        second.write(type="ping")
        second.until("pong")
        chat = first.send(LONG)
        assert second.until("activity")["running"]
        first.close()
        assert second.until("activity")["running"] is None
    assert site.closed_charge(chat)["status"] == "abandoned"
    assert {frame["type"] for frame in second.frames} == {"pong", "activity"}


@pytest.mark.parametrize("how", ["watch", "send"])
def test_dropped_connection_resumes_with_nothing_missing_or_doubled(site, gateway, how):
    tab = site.connect()
    chat = tab.send("/count 60 /pace 50")
    id = tab.until("start")["id"]
    tab.drop()
    gateway.wait_for_call(lambda call: call["delivered_tokens"] > 5)
    with site.connect(tab.cookie) as again:
        again.write(type=how, chat=chat, id=id, text="Repeated")
        assert again.until("end")["status"] == "complete"
    assert counts_up(again.text()) and len(again.text().split()) == 60
    assert len(gateway.calls()) == 1


def test_dropped_connection_is_abandoned_after_the_grace_period(new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_GRACE_SECONDS=1)
    tab = site.connect()
    chat = tab.send(LONG)
    tab.until("delta")
    tab.drop()
    charge = site.closed_charge(chat)
    assert (charge["status"], charge["cause"]) == ("abandoned", "disconnected")
    assert charge["duration_ms"] >= 1000


def test_deleting_a_streaming_chat_stops_it_and_keeps_the_cost(site, gateway):
    with site.connect() as tab:
        chat = tab.send(LONG)
        tab.until("delta")
        site.shell(
            f"from chatsite.chat.deletion import delete_chats; delete_chats(Chat.objects.filter(pk='{chat}'))"
        )
        assert tab.until("end")["cause"] == "deleted"
        assert tab.ask("Again", chat)["code"] == "chat_deleted"
    charge = site.closed_charge(chat)
    assert charge["cost"] > 0
    assert not site.sql(f"SELECT id FROM chat_turn WHERE charge_id = {charge['id']}")
    assert gateway.wait_until_idle()[0]["outcome"] == "cancelled"


def test_deadline_ends_a_stream_that_never_does(new_site, gateway):
    with new_site(**provider_settings(gateway), CHATSITE_STREAM_DEADLINE=1).connect() as tab:
        end = tab.ask(LONG)
    assert (end["status"], end["cause"]) == ("failed", "timeout")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_shutdown_closes_every_charge_and_the_chat_goes_on_after_a_restart(new_site, gateway, how):
    site = new_site(**provider_settings(gateway))
    tabs = [site.connect() for _ in range(3)]
    chats = [tab.send(LONG) for tab in tabs]
    for tab in tabs:
        tab.until("delta")
    site.connect()
    site.stop(how)
    assert [(charge["status"], charge["cause"]) for charge in site.charges()] == [("failed", "shutdown")] * 3
    with site.start().connect(tabs[0].cookie) as tab:
        assert tab.ask("Again", chats[0])["status"] == "complete"
    assert len(gateway.requests()[-1]["messages"]) == 3
    assert "Traceback" not in site.log()


@pytest.mark.quick_heartbeat
def test_killed_servers_reply_is_closed_with_its_checkpointed_text(new_site, gateway):
    site = new_site(**provider_settings(gateway))
    tab = site.connect()
    chat = tab.send(LONG)
    tab.until("delta")
    wait_until(lambda: site.turn(site.charges(chat)[0])["answer"])
    site.kill()
    with site.start().connect(tab.cookie) as again:
        again.write(type="watch", chat=chat)
        assert again.until("end")["cause"] == "crash"
    charge = site.closed_charge(chat)
    assert (charge["status"], charge["basis"]) == ("failed", "estimated")
    assert charge["output_tokens"] and charge["counted"] == charge["ceiling"]
    assert counts_up(site.turn(charge)["answer"])
