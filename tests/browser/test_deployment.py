"""Two workers on PostgreSQL and Redis, behind the shipped nginx site, over TLS."""

import pytest
from playwright.sync_api import expect

from tests.gateway.harness import wait_until
from tests.server.replies import ENDLESS, assert_counts, assert_ledger_is_whole
from tests.server.wire import served_by, workers_of
from tests.support.nginx import Nginx
from tests.support.site import PATIENCE, provider_settings

PATIENTLY = {"timeout": PATIENCE * 1000}


@pytest.fixture
def proxy():
    with Nginx(reuses_connections=False) as nginx:
        yield nginx


@pytest.fixture
def site(new_site, gateway, postgres, redis, proxy):
    return new_site(
        port=proxy.site_port,
        options=["--workers", 2],
        DATABASE_URL=postgres.new_database(),
        REDIS_URL=redis.url,
        CHATSITE_PUBLIC_URL=proxy.url,
        CHATSITE_ACCESS="guests",
        CHATSITE_TRUSTED_PROXIES="127.0.0.1",
        **provider_settings(gateway),
    )


def send(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.get_by_role("button", name="Send").click()


def expect_status(page, status):
    reply = page.locator("[data-reply-status]").last
    expect(reply).to_have_attribute("data-reply-status", status, **PATIENTLY)
    return reply


def open_on(site, worker, page, url):
    """Returns once the page's socket is open, on that worker."""
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    with served_by(site, worker):
        page.goto(url)
        # Playwright delivers events only during its own calls.
        wait_until(lambda: page.evaluate("true") and sent)


def expect_counting(page):
    expect(expect_status(page, "streaming").locator("[data-answer]")).to_contain_text("1 2 3", **PATIENTLY)


def test_a_guest_chats_across_two_workers_and_through_the_death_of_one(site, proxy, new_page, gateway):
    first_worker, second_worker = workers_of(site)
    first = new_page(ignore_https_errors=True)
    open_on(site, first_worker, first, proxy.url)
    send(first, "/say Hello over TLS")
    expect(expect_status(first, "complete").locator("[data-cost]")).to_contain_text("$0.0000")
    assert {cookie["secure"] for cookie in first.context.cookies()} == {True}

    second = first.context.new_page()
    open_on(site, second_worker, second, first.url)
    send(first, ENDLESS)
    expect_counting(second)
    second.get_by_role("button", name="Stop").click()
    expect_status(first, "stopped")
    stopped = site.turn(site.charges()[1])["answer"]
    assert_counts(stopped)
    for tab in (first, second):
        expect(expect_status(tab, "stopped").locator("[data-answer]")).to_have_text(stopped)

    send(first, ENDLESS)
    expect_counting(second)
    wait_until(lambda: site.charges()[-1]["generation_id"])
    first_worker.kill()
    for tab in (first, second):
        expect(expect_status(tab, "failed")).to_contain_text("The server failed before the reply finished.")
    send(first, "/say Back again")
    expect(expect_status(second, "complete")).to_contain_text("Back again")
    assert_ledger_is_whole(site, gateway)
