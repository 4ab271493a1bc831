"""What the page shows besides a plain answer: stray thoughts, sources and messages that were left out."""

import pytest
from playwright.sync_api import expect

from tests.browser.chat_page import ChatPage


@pytest.fixture
def chat(page, site):
    return ChatPage(page, site.url)


def test_message_stopped_before_its_answer_is_marked_as_left_out(chat, gateway):
    gateway.configure(stall=20)
    chat.send("First")
    gateway.wait_for_call()
    gateway.configure(stall=0)
    chat.stop_button.click()
    chat.wait_for("stopped")
    mark = chat.page.get_by_text("left out")
    expect(mark).to_be_hidden()
    chat.ask("/say Second")
    for _ in range(2):
        expect(chat.prompts).to_have_text(["First", "/say Second"])
        expect(mark).to_be_visible()
        chat.page.reload()
    chat.button("Regenerate").first.click()
    expect(chat.prompts).to_have_text(["First"])
    chat.wait_for("complete")
    expect(mark).to_have_count(0)


def test_thoughts_move_out_of_the_answer_and_sources_are_linked(chat, site):
    chat.ask("/pace 50 /say Yes, I think so.</think>Yes")
    expect(chat.answer).to_have_text("Yes")
    chat.reply.locator(".reasoning summary").click()
    expect(chat.reply.locator(".reasoning .prose")).to_have_text("Yes, I think so.")

    sources = [
        {"number": 1, "url": "https://a.example/x", "title": "<b>A</b>"},
        {"number": 3, "url": "javascript:alert(1)", "title": ""},
    ]
    turns = f"Turn.objects.filter(chat={chat.id!r})"
    site.shell(f"from chatsite.chat.models import Turn; {turns}.update(sources={sources})")
    chat.page.reload()
    expect(chat.answer).to_have_text("Yes")
    items = chat.reply.locator(".sources li")
    expect(items).to_have_text(["<b>A</b> a.example", "javascript:alert(1)"])
    expect(items.last).to_have_attribute("value", "3")
    expect(items.get_by_role("link")).to_have_attribute("href", "https://a.example/x")
