"""The page for everyone: keyboards, screen readers, phones, dark mode and Chinese."""

import re

import pytest
from playwright.sync_api import expect

from tests.bench.page import cold_load
from tests.browser.chat_page import PHONE, ChatPage, counted_to
from tests.browser.chromium import assert_accessible

RECORD_ANNOUNCEMENTS = """() => {
  window.heard = [];
  for (const region of document.querySelectorAll("[aria-live], [role=status], [role=alert], [role=log]")) {
    new MutationObserver(() => region.textContent && heard.push(region.textContent))
      .observe(region, { childList: true, characterData: true, subtree: true });
  }
}"""


@pytest.mark.parametrize("options", [{}, {"color_scheme": "dark"}, PHONE], ids=["light", "dark", "phone"])
def test_no_state_of_the_page_has_an_accessibility_violation(new_page, site, options):
    page = new_page(**options, reduced_motion="reduce")
    chat = ChatPage(page, site.url)
    assert_accessible(page)
    chat.ask("/think 3 /markdown /pace 0")
    page.set_input_files("#file-picker", {"name": "a.txt", "mimeType": "", "buffer": b"text"})
    expect(page.locator("#attachments")).to_be_visible()
    chat.ask("/fault cut", "failed")
    assert_accessible(page)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert chat.scroller("it.scrollWidth <= it.clientWidth")
    openers = [
        chat.cost,
        page.locator("#open-models"),
        chat.button("Chat options"),
        chat.button("Chat settings"),
    ]
    for opener in openers:
        opener.click()
        expect(page.get_by_role("dialog")).to_be_in_viewport(ratio=1)
        assert_accessible(page)
        page.keyboard.press("Escape")
    page.keyboard.press("Control+k")
    assert_accessible(page)
    for path in ("/usage/", "/chats/delete/", "/nowhere/"):
        page.goto(site.url + path)
        assert_accessible(page)


def test_a_screen_reader_hears_a_reply_once(page, site):
    chat = ChatPage(page, site.url)
    page.evaluate(RECORD_ANNOUNCEMENTS)
    chat.ask("/count 30")
    (heard,) = page.evaluate("heard")
    assert heard.split() == [*counted_to(30).split(), chat.cost.text_content()]


def test_the_keyboard_alone_can_chat_edit_and_use_menus(page, site):
    chat = ChatPage(page, site.url)
    page.keyboard.type("/say one\n")
    chat.wait_for("complete")
    page.keyboard.press("ArrowUp")
    page.keyboard.type(" more\n")
    expect(chat.answer).to_have_text("one more")
    chat.wait_for("complete")
    for key in ("Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog", name="What this reply cost")).to_be_focused()
    page.keyboard.press("Escape")
    expect(chat.reply.locator(".cost")).to_be_focused()
    for key in ("Control+k", "Tab", "Tab", "Enter", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Pinned")).to_be_visible()
    expect(chat.button("Options")).to_be_focused()
    page.keyboard.press("Control+Shift+O")
    expect(chat.replies).to_have_count(0)
    expect(chat.box).to_be_focused()


def test_a_phone_with_its_keyboard_open_shows_the_reply_and_the_composer(new_page, site):
    page = new_page(**PHONE)
    chat = ChatPage(page, site.url)
    chat.ask("Long /tokens 400 /pace 0")
    page.set_viewport_size({"width": 360, "height": 380})
    chat.box.press("Enter")
    expect(chat.box).to_have_value("\n")
    for element in (chat.box, chat.send_button, chat.cost):
        expect(element).to_be_in_viewport(ratio=0.99)
    chat.button("Show chats").tap()
    chat.rows.get_by_role("link").tap()
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_the_page_follows_the_browsers_language(new_page, site):
    page = new_page(locale="zh-CN")
    page.goto(site.url)
    page.get_by_role("textbox", name="消息").fill("/fault cut")
    page.get_by_role("button", name="发送").click()
    expect(page.locator("[data-reply-status=failed]")).to_contain_text("回复在完成前被中断")
    expect(page.get_by_role("heading", name="今天")).to_be_visible()
    expect(page.locator("html")).to_have_attribute("lang", "zh-hans")
    page.get_by_role("link", name="用量与数据").click()
    expect(page.get_by_role("rowheader")).to_have_text(re.compile(r"^[1-9]\d?月[1-9]\d?日$"))


def test_a_cold_load_is_small(browser, site):
    assert 20 < cold_load(browser, site)["kilobytes"] <= 130
