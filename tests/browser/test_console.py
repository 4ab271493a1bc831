"""The console as an operator uses it."""

import csv
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from chatsite.money import dollars, exact
from tests.browser.chat_page import ENDLESS, PHONE, ChatPage
from tests.browser.chromium import assert_accessible
from tests.console.operators import operator_cookies
from tests.support.site import Site

RECORDS = {"ledger/chatsession/": "Replies", "ledger/charge/": "Raw usage", "accounts/visitor/": "Budget"}
FORMS = ["catalog/provider/add/", "catalog/model/add/", "accounts/invitation/add/"]


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("seeded"))
    site.manage("seed_demo", "--replies", 1500, "--days", 10)
    with site:
        yield site


@pytest.fixture
def open_console(new_page):
    def open_dashboard(site, **options):
        page = new_page(**options)
        cookies = operator_cookies(site).items()
        page.context.add_cookies([{"name": name, "value": value, "url": site.url} for name, value in cookies])
        page.goto(f"{site.url}/admin/")
        return page

    return open_dashboard


def choose(page, name):
    page.get_by_role("navigation", name="Console").get_by_role("link", name=name, exact=True).click()


def figure(page, name):
    return page.locator(f'[data-figure="{name}"]')


def expect_amount(place, units):
    expect(place.locator("data").first).to_have_attribute("value", exact(units))


def test_what_yesterday_cost_is_on_the_front_page_and_leads_to_its_rows(seeded, open_console):
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    spent = sum(each["cost"] or 0 for each in seeded.charges() if each["day"] == str(yesterday))
    assert spent
    page = open_console(seeded)
    expect_amount(figure(page, "yesterday"), spent)
    figure(page, "yesterday").click()
    expect_amount(figure(page, "selection"), spent)

    page.get_by_role("link", name="Export these").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV, a row per charge").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert sum(Decimal(row["cost_usd"] or 0) for row in rows) == Decimal(exact(spent))


def test_the_dearest_session_and_why_is_one_click_away(seeded, open_console):
    (dearest,) = seeded.sql(
        "SELECT session_id, SUM(cost) AS cost, COUNT(*) AS replies FROM ledger_charge "
        "GROUP BY session_id ORDER BY 2 DESC LIMIT 1"
    )
    page = open_console(seeded)
    listed = page.locator("section", has_text="Dearest sessions").get_by_role("row").first
    expect_amount(listed, dearest["cost"])
    listed.get_by_role("link").click()
    expect(page.locator("[data-why]")).to_contain_text("% went on")
    assert dearest["session_id"] in page.url.replace("-", "")
    expect(page.locator(".replies summary")).to_have_count(dearest["replies"])
    page.locator(".replies summary").first.click()
    expect(page.get_by_text("Raw usage", exact=True).first).to_be_visible()


def test_what_halving_the_cap_would_save_is_one_click_away(seeded, open_console):
    longer = seeded.sql(
        "SELECT status, output_tokens - 2048 AS excess, prices ->> 'output' AS price FROM ledger_charge "
        "WHERE output_tokens > 2048"
    )
    saved = sum(each["excess"] * each["price"] // 1_000_000 for each in longer)
    cut = sum(each["status"] == "complete" for each in longer)
    assert saved and cut
    page = open_console(seeded)
    choose(page, "Interruptions")
    expect_amount(figure(page, "half"), saved)
    expect(figure(page, "half")).to_contain_text(f"cuts {cut} finished")

    page.get_by_label("Another cap").fill("1,000")
    page.get_by_role("button", name="Replay this cap").click()
    expect(page.locator("tr.chosen th")).to_have_text("1,000")


def test_a_chats_total_is_the_same_on_its_page_and_in_the_console(site, page, open_console):
    chat = ChatPage(page, site.url)
    chat.ask("Totals agree /count 40")
    chat.start(ENDLESS)
    chat.stop_button.click()
    chat.wait_for("stopped")
    total = dollars(sum(charge["cost"] for charge in site.charges(chat.id)), approximate=True)
    expect(page.locator("#total")).to_have_text(total)

    console = open_console(site)
    choose(console, "Chat sessions")
    row = console.get_by_role("row").filter(has_text="Totals agree")
    expect(row.locator("data")).to_have_text(total)
    row.get_by_role("link", name="Totals agree").click()
    expect(figure(console, "session").locator("strong")).to_have_text(total)


def test_live_follows_a_reply_and_stops_it(site, gateway, page, open_console):
    console = open_console(site, **PHONE)
    console.get_by_role("button", name="Menu").click()
    choose(console, "Live")
    expect(console.get_by_text("Nothing is streaming")).to_be_visible()

    chat = ChatPage(page, site.url)
    chat.start(ENDLESS)
    row = console.get_by_role("row").filter(has_text=chat.id[:8])
    cost, stop = row.get_by_role("cell").first, row.get_by_role("button", name="Stop")
    expect(cost).to_contain_text("≈ $")
    expect(cost).not_to_have_text(cost.text_content())
    expect(stop).to_be_in_viewport(ratio=1)
    assert_accessible(console)

    stop.click()
    chat.wait_for("stopped")
    assert [call["outcome"] for call in gateway.wait_until_idle()] == ["cancelled"]
    assert site.closed_charge(chat.id)["cause"] == "operator"
    expect(console.get_by_text("The reply is stopped.")).to_be_visible()
    expect(row).to_have_count(0)


def test_a_phone_shows_each_lists_cost_without_scrolling_sideways(seeded, open_console):
    page = open_console(seeded, **PHONE)
    for listing in [*RECORDS, "ledger/chatsession/?ending=stopped"]:
        page.goto(f"{seeded.url}/admin/{listing}")
        right_edges = page.locator("tbody td:nth-child(2)").evaluate_all(
            "cells => cells.map(cell => cell.getBoundingClientRect().right)"
        )
        scroller = page.locator(".scroller").bounding_box()
        assert max(right_edges) <= scroller["x"] + scroller["width"], listing


@pytest.mark.parametrize("options", [{}, PHONE | {"color_scheme": "dark"}], ids=["light", "dark phone"])
def test_pages_are_accessible_and_fit_the_screen(seeded, open_console, options):
    page = open_console(seeded, **options)

    def check():
        assert_accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url

    menu = page.locator("#menu > :not(.account) a").evaluate_all("links => links.map(link => link.href)")
    assert len(menu) > 10
    for address in [*menu, *(f"{seeded.url}/admin/{form}" for form in FORMS)]:
        page.goto(address)
        check()
    for listing, words in RECORDS.items():
        page.goto(f"{seeded.url}/admin/{listing}")
        page.locator("tbody th a").first.click()
        expect(page.get_by_role("main").get_by_text(words, exact=True).first).to_be_visible()
        check()
    page.context.clear_cookies()
    page.reload()
    expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    check()
