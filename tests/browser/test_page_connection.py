"""Tabs that close, connections that drop and servers that restart."""

import pytest
from playwright.sync_api import expect

from tests.accounts.people import PASSWORD, add_users, public_settings
from tests.browser.chat_page import ENDLESS, ChatPage, Network, counted_to
from tests.browser.test_accounts import sign_in
from tests.support.site import provider_settings


@pytest.fixture
def chat(page, site):
    return ChatPage(page, site.url)


@pytest.fixture
def network(site):
    with Network(site) as network:
        yield network


def expect_state(chat, text):
    expect(chat.page.locator("#connection")).to_have_text(text)


def test_leaving_the_page_cancels_the_reply_without_a_grace_period(page, new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_GRACE_SECONDS=600)
    chat = ChatPage(page, site.url)
    for leave in (page.reload, lambda: (page.goto(f"{site.url}/usage/"), page.go_back())):
        chat.start(ENDLESS)
        leave()
        chat.wait_for("abandoned")
    chat.new_chat()
    chat.start(ENDLESS)
    id = chat.id
    page.close()
    assert site.closed_charge(id)["status"] == "abandoned"


def test_a_link_out_of_the_page_opens_a_tab_while_a_reply_runs(chat):
    chat.start(ENDLESS)
    with chat.page.context.expect_page() as opened:
        chat.page.get_by_role("link", name="Usage and data").click()
    opened.value.close()
    chat.wait_for_more_text()


def test_a_second_tab_sees_the_reply_keeps_it_alive_and_can_stop_it(chat, site):
    chat.start(ENDLESS)
    id, other = chat.id, chat.another_tab()
    expect(other.cost).to_contain_text("≈")
    chat.page.close()
    other.wait_for_more_text(100)
    other.stop_button.click()
    other.wait_for("stopped")
    assert other.answer.text_content().strip() == site.turn(site.closed_charge(id))["answer"].strip()


def test_of_three_tabs_that_send_at_once_one_runs_and_the_others_keep_their_text(page, network, gateway):
    first = ChatPage(page, network.url)
    first.ask("/count 3")
    tabs = [first, first.another_tab(), first.another_tab()]
    network.go_down()
    for number, tab in enumerate(tabs):
        tab.send(f"{ENDLESS} from {number}")
    network.come_back()
    for tab in tabs:
        expect(tab.answer).to_contain_text("1 2 3 4 5")
    winner = int(first.prompts.last.text_content()[-1])
    for number, tab in enumerate(tabs):
        expect(tab.box).to_have_value("" if number == winner else f"{ENDLESS} from {number}")
    tabs[winner - 1].stop_button.click()
    for tab in tabs:
        tab.wait_for("stopped")
        expect(tab.prompts).to_have_text(["/count 3", f"{ENDLESS} from {winner}"])
    assert len(gateway.calls()) == 2


def test_a_silent_drop_resumes_with_nothing_missing_or_doubled(page, network, gateway):
    chat = ChatPage(page, network.url)
    chat.start("/count 450 /pace 50")
    network.go_down()
    expect_state(chat, "Reconnecting…")
    network.come_back()
    expect_state(chat, "")
    chat.wait_for("complete")
    expect(chat.answer).to_have_text(counted_to(450))
    assert len(gateway.calls()) == 1


@pytest.mark.parametrize("recovery", ["reconnect", "reload"])
def test_a_send_whose_answer_was_lost_is_not_paid_for_twice(page, network, gateway, recovery):
    chat = ChatPage(page, network.url)
    chat.ask("/count 2")
    chat.new_chat()
    # Fills the browser's pool, so that the page's next requests all meet a dead connection.
    page.evaluate("Promise.all([...'123456'].map(q => fetch(`/chats/?q=${q}`).then(it => it.text())))")
    network.lose_answers()
    chat.send("/count 3")
    gateway.wait_for_call(lambda call: call["completion_tokens"] == 3 and not call["running"])
    if recovery == "reload":
        url = page.url
        network.go_down()
        network.come_back()
        page.goto(url)
        expect(chat.box).to_have_value("/count 3")
        chat.send_button.click()
    chat.wait_for("complete")
    expect(chat.answer).to_have_text("1 2 3")
    assert len(gateway.calls()) == 2


def test_a_message_that_waits_and_what_is_typed_after_it_both_outlast_the_page(page, network, gateway):
    chat = ChatPage(page, network.url)
    chat.ask("/count 2")
    url, other = page.url, chat.another_tab()
    other.wait_for("complete")
    network.go_down()
    other.edit("/say edited")
    other.editor.press("Enter")
    other.page.close()
    chat.send("/say sent")
    chat.box.fill("typed")
    page.goto("about:blank")
    network.come_back()
    for _ in range(2):
        page.goto(url)
        expect(chat.box).to_have_value("/say sent\n\ntyped")
        expect(chat.editor).to_have_value("/say edited")
    chat.send_button.click()
    expect(chat.replies).to_have_count(2)
    chat.wait_for("complete")
    page.reload()
    chat.wait_for("complete")
    expect(chat.box).to_be_empty()
    assert len(gateway.calls()) == 2


def test_a_reply_ended_by_a_long_drop_or_a_new_password_says_so(page, new_site, gateway):
    site = new_site(**public_settings() | provider_settings(gateway), CHATSITE_GRACE_SECONDS=1)
    add_users(site, ada={})
    page.goto(f"{site.url}/accounts/sign-in/")
    sign_in(page, "ada", PASSWORD)
    page.wait_for_url(f"{site.url}/")
    is_down, sockets = False, []

    def relay(socket):
        if not is_down:
            sockets.append(socket.connect_to_server())

    page.route_web_socket("**/ws/chat/", relay)
    chat = ChatPage(page, site.url)
    chat.start(ENDLESS)
    is_down = True
    sockets[-1].close(code=4000)
    expect_state(chat, "Reconnecting…")
    site.closed_charge(chat.id)
    is_down = False
    expect(chat.reply).to_contain_text("Stopped because the connection was lost.")

    chat.send(ENDLESS)
    expect(chat.replies).to_have_count(2)
    chat.wait_for_more_text()
    other = page.context.new_page()
    other.goto(f"{site.url}/accounts/password/")
    for field, text in zip(
        other.locator("[type=password]").all(), (PASSWORD, *["nine green lamps"] * 2), strict=True
    ):
        field.fill(text)
    other.keyboard.press("Enter")
    expect(chat.reply).to_contain_text("Stopped because your sign-in or password changed.")


def test_a_change_that_a_dead_connection_swallowed_is_sent_again(page, network):
    page.clock.install()
    chat = ChatPage(page, network.url)
    chat.ask("/count 2")
    network.go_down()
    network.come_back()
    chat.choose("Pin")
    # To the ping by which an idle page finds its socket dead.
    page.clock.fast_forward(20_000)
    expect(page.get_by_role("heading", name="Pinned")).to_be_visible(timeout=60_000)
    expect(chat.alert).to_be_hidden()


def test_one_chat_holds_the_messages_from_both_sides_of_a_restart(page, new_site, gateway):
    site = new_site(**provider_settings(gateway))
    chat = ChatPage(page, site.url)
    chat.ask("/say before")
    site.stop()
    expect_state(chat, "Reconnecting…")
    chat.send("never mind")
    chat.stop_button.click()
    expect(chat.box).to_have_value("never mind")
    chat.send("/say after")
    site.start()
    chat.wait_for("complete")
    page.reload()
    expect(page.locator("[data-answer]")).to_have_text(["before", "after"])
    expect(chat.rows).to_have_count(1)


def test_a_reply_lost_in_a_crash_ends_as_failed_on_the_open_page(page, new_site, gateway):
    site = new_site(**provider_settings(gateway))
    chat = ChatPage(page, site.url)
    chat.start(ENDLESS)
    site.kill()
    site.start()
    site.shell("from chatsite.metering.heartbeat import sweep; sweep(Charge.objects.get().worker)")
    chat.wait_for("failed")
    expect(chat.button("Retry")).to_be_visible()
    expect(chat.rows.get_by_role("img", name="Replying")).to_have_count(0)
