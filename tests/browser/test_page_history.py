"""Scrolling, switching chats and the sidebar."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.chat_page import ENDLESS, ChatPage, counted_to
from tests.support.site import provider_settings

LONG_CHAT = "[[(f'Question {n}', f'Answer {n}. ' * 30) for n in range(70)]]"


@pytest.fixture
def chat(page, site):
    return ChatPage(page, site.url)


def test_the_view_follows_until_the_reader_scrolls_up_and_a_selection_holds(chat):
    chat.send("/markdown /tokens 4000 /pace 150")
    chat.page.wait_for_function("() => document.querySelector('#scroller').scrollTop > 500")
    chat.page.mouse.move(700, 300)
    chat.page.mouse.wheel(0, -5000)
    chat.page.wait_for_function("() => document.querySelector('#scroller').scrollTop === 0")
    chat.answer.locator("p").first.select_text()
    selected = chat.page.evaluate("String(getSelection())")
    chat.wait_for_more_text(300)
    assert chat.scroller("it.scrollTop") == 0
    assert chat.page.evaluate("String(getSelection())") == selected != ""

    expect(chat.button("Jump to latest")).to_be_visible()
    chat.scroller("it.scrollTop = it.scrollHeight")
    chat.wait_for_more_text(300)
    chat.wait_until_at_end()
    expect(chat.button("Jump to latest")).to_be_hidden()
    chat.page.keyboard.press("Escape")
    chat.wait_for("stopped")
    assert chat.page.evaluate("String(getSelection())") == selected


def test_a_reply_runs_on_marked_in_the_sidebar_while_another_chat_stays_still(chat, gateway):
    chat.ask("Still /tokens 1500 /pace 0")
    chat.new_chat()
    chat.start("Running /count 4000 /pace 100")
    chat.open("Still")
    expect(chat.rows.filter(has=chat.page.get_by_role("img", name="Replying"))).to_contain_text("Running")
    chat.wait_until_at_end()
    chat.scroller("it.scrollTop = 50")
    text, sent = chat.answer.text_content(), gateway.calls()[1]["delivered_tokens"]
    gateway.wait_for_call(lambda call: call["running"] and call["delivered_tokens"] > sent + 60)
    assert (chat.answer.text_content(), chat.scroller("it.scrollTop")) == (text, 50)
    expect(chat.send_button).to_be_visible()

    chat.page.go_back()
    expect(chat.answer).to_contain_text(counted_to(sent + 100))
    chat.stop_button.click()
    expect(chat.page.get_by_role("img", name="Replying")).to_have_count(0)


def test_stop_acts_during_a_huge_code_block(page, new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_MAX_OUTPUT_TOKENS=60_000)
    chat = ChatPage(page, site.url)
    chat.send("/code /tokens 60000 /pace 1500")
    page.wait_for_function("() => document.querySelector('pre')?.textContent.split('\\n').length > 1000")
    chat.stop_button.click()
    chat.wait_for("stopped")
    assert [call["outcome"] for call in gateway.wait_until_idle()] == ["cancelled"]
    code = site.turn(site.closed_charge(chat.id))["answer"].removeprefix("```python\n")
    assert chat.answer.locator("pre").text_content().rstrip() == code.rstrip()


def test_earlier_turns_load_on_the_way_up_without_moving_the_page(chat, site):
    chat.page.goto(site.url + chat.store(site, LONG_CHAT))
    expect(chat.replies).to_have_count(20)
    chat.wait_until_at_end()
    for count in (40, 60, 70):
        first = chat.prompts.first.element_handle()
        top = first.evaluate("""it => {
            document.querySelector('#scroller').scrollTop = 0;
            return it.getBoundingClientRect().top;
        }""")
        expect(chat.replies).to_have_count(count)
        assert first.bounding_box()["y"] == pytest.approx(top, abs=3)
    expect(chat.prompts).to_have_text([f"Question {number}" for number in range(70)])

    chat.new_chat()
    chat.page.get_by_role("searchbox").fill('"answer 7."')
    chat.rows.filter(has=chat.page.locator("mark")).get_by_role("link").click()
    expect(chat.prompts.get_by_text("Question 7", exact=True)).to_be_in_viewport()


def test_history_is_grouped_by_date_paged_and_searched(chat, site):
    conversations = "[[(f'Chat {n}', '长江很长' if n == 90 else 'other')] for n in range(100)]"
    chat.store(site, conversations, "apart=timedelta(days=1)")
    chat.page.reload()
    expect(chat.page.locator("#chats h2")).to_contain_text(["Today", "Yesterday", "Previous 7 days"])
    for count in (80, 100):
        chat.rows.last.scroll_into_view_if_needed()
        expect(chat.rows).to_have_count(count)
    chat.page.keyboard.press("Control+k")
    chat.page.keyboard.type("长江")
    expect(chat.rows.locator(".name")).to_have_text(["Chat 90"])
    chat.page.keyboard.type("x")
    expect(chat.page.get_by_text("No chat matches.")).to_be_visible()


def test_rename_pin_and_delete_reach_the_other_tab(chat, site):
    chat.ask("Older /count 3")
    other = chat.another_tab()
    chat.new_chat()
    chat.ask("Newer /count 3")
    chat.open("Older")
    chat.choose("Rename")
    chat.page.keyboard.type("<b>Plans</b>\n")
    expect(other.page).to_have_title("<b>Plans</b> · chatsite")
    chat.choose("Pin")
    for tab in (chat, other):
        expect(tab.page.locator("#chats h2")).to_have_text(["Pinned", "Today"])
        expect(tab.rows.locator(".name")).to_have_text(["<b>Plans</b>", "Newer /count 3"])
    chat.choose("Delete")
    chat.button("Delete").click()
    for tab in (chat, other):
        expect(tab.page).to_have_url(f"{site.url}/")
        expect(tab.rows).to_have_count(1)


def test_deleting_a_chat_while_it_streams_stops_it_for_good(chat, site):
    chat.start(ENDLESS)
    id = chat.id
    chat.choose("Delete")
    chat.button("Delete").click()
    charge = site.closed_charge(id)
    assert (charge["status"], charge["cost"] > 0) == ("stopped", True)
    expect(chat.replies).to_have_count(0)
    chat.ask("Next /count 3")
    expect(chat.rows.locator(".name")).to_have_text(["Next /count 3"])


def test_a_chat_and_all_of_ones_data_can_be_exported_and_deleted(chat):
    chat.ask("Rivers /count 3")
    chat.box.fill("a private draft")
    with chat.page.expect_download() as download:
        chat.choose("Export as Markdown")
    assert "1 2 3" in download.value.path().read_text()
    other = chat.another_tab()
    chat.page.get_by_role("link", name="Usage and data").click()
    with chat.page.expect_download() as download:
        chat.page.get_by_role("link", name="Export all chats").click()
    assert [each["title"] for each in json.loads(download.value.path().read_bytes())] == ["Rivers /count 3"]
    chat.page.get_by_role("link", name="Delete all chats").click()
    chat.button("Delete all chats").click()
    for tab in (chat, other):
        expect(tab.page.get_by_text("Your chats will appear here.")).to_be_visible()
    expect(other.replies).to_have_count(0)
    assert chat.page.evaluate("localStorage.length") == 0
