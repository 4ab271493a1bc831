"""Opening a search hit, and carrying on from there."""

import pytest
from playwright.sync_api import expect

from tests.browser.chat_page import ENDLESS, ChatPage

LONG_CHAT = "[[(f'Question {n}', f'Answer {n}. ' * 30) for n in range(90)]]"
IS_MARKED = """text =>
  [...document.querySelectorAll("#turns mark")].map((it) => it.textContent).join("").includes(text)"""


@pytest.fixture
def chat(page, site):
    return ChatPage(page, site.url)


def questions(start, end):
    return [f"Question {number}" for number in range(start, end)]


def context_sent(gateway):
    return [message["content"] for message in gateway.requests()[-1]["messages"]]


def test_a_hit_in_a_long_chat_opens_one_page_that_grows_both_ways(chat, site, gateway):
    chat.store(site, LONG_CHAT)
    chat.open_hit('"answer 30."')
    expect(chat.page.locator("#turns mark")).to_be_in_viewport()
    expect(chat.prompts).to_have_text(questions(20, 40))
    chat.scroller("it.scrollTop = it.scrollHeight")
    expect(chat.prompts).to_have_text(questions(20, 60))
    expect(chat.prompts.get_by_text("Question 39")).to_be_in_viewport()
    chat.scroller("it.scrollTop = 0")
    expect(chat.prompts).to_have_text(questions(0, 60))
    chat.button("Jump to latest").dblclick()
    expect(chat.prompts.get_by_text("Question 89")).to_be_in_viewport()
    chat.wait_until_at_end()

    chat.open_hit('"answer 0."')
    expect(chat.prompts).to_have_text(questions(0, 20))
    chat.box.fill("/say next")
    chat.send_button.dblclick()
    expect(chat.answer).to_have_text("next")
    expect(chat.answer).to_be_in_viewport()
    assert context_sent(gateway)[-3::2] == ["Question 89", "/say next"]
    assert len(gateway.calls()) == 1


def test_a_tab_early_in_a_long_chat_stays_there_through_versions_and_other_tabs_replies(chat, site):
    chat.page.goto(site.url + chat.store(site, LONG_CHAT))
    other = chat.another_tab()
    chat.open_hit('"answer 0."')
    expect(chat.prompts).to_have_text(questions(0, 20))
    other.start(ENDLESS)
    chat.stop_button.click()
    other.wait_for("stopped")
    expect(chat.send_button).to_be_visible()
    expect(chat.prompts.get_by_text("Question 0")).to_be_in_viewport()

    chat.edit("/say anew")
    chat.editor.press("Enter")
    expect(chat.answer).to_have_text("anew")
    chat.button("Previous version").click()
    for _ in range(2):
        expect(chat.prompts).to_have_text(questions(0, 20))
        expect(chat.prompts.first).to_be_in_viewport()
        chat.page.reload()
    chat.box.press("ArrowUp")
    expect(chat.editor).to_have_value(ENDLESS)


def test_each_tab_exports_and_carries_on_the_version_that_it_shows(chat, gateway):
    chat.ask("/say start")
    chat.ask("/say apples")
    chat.ask("/say cider")
    chat.edit("/say pears", 1)
    chat.editor.press("Enter")
    expect(chat.answer).to_have_text("pears")
    other = chat.another_tab()
    chat.open_hit("apples")
    expect(chat.answer).to_have_text("cider")
    for tab, shown, hidden in ((chat, "cider", "pears"), (other, "pears", "apples")):
        text = tab.exported()
        assert (shown in text, hidden in text) == (True, False)

    chat.new_chat()
    chat.page.go_back()
    expect(chat.answer).to_have_text("cider")
    chat.edit("/say plums", 1)
    chat.editor.press("Enter")
    expect(chat.answer).to_have_text("plums")
    chat.wait_for("complete")
    chat.ask("/say jam")
    chat.page.reload()
    expect(chat.page.locator("[data-answer]")).to_have_text(["start", "plums", "jam"])
    chat.ask("/say toast")
    assert context_sent(gateway)[1::2] == ["start", "plums", "jam"]


def test_a_hit_is_marked_and_in_view_wherever_it_is_in_a_long_turn(chat, site):
    filler = "\n\nSome words.\n\n" * 60
    code = "```python\n" + "x = 1\n" * 300 + "return needle(2)\n" + "y = 2\n" * 50 + "```"
    answer = filler.join(
        ["", "I don\u2019t know.", code, "a **bold** move", r"$\alpha$", "[here](http://a.test/far)", ""]
    )
    prompt = f"{filler}folded away\n\nFile: a.txt\n```txt\n{filler}attached\n```"
    chat.store(site, repr([[(prompt, answer), ("More", filler)]]))
    marks = chat.page.locator("#turns mark")
    for query, marked in (
        ("don't", "don\u2019t"),
        ("folded", "folded"),
        ('"return needle(2"', "return needle(2"),
        ("attached", "attached"),
        ('"bold** move"', "bold move"),
        ("alpha", "alpha"),
        ("test/far", "here"),
    ):
        chat.open_hit(query)
        chat.page.wait_for_function(IS_MARKED, arg=marked)
        expect(marks.first).to_be_in_viewport()
    chat.page.reload()
    expect(marks).to_be_in_viewport()
