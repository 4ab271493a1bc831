"""The composer: keys, drafts and files."""

import pytest
from playwright.sync_api import expect

from chatsite.chat.limits import MESSAGE_CHARACTERS
from tests.browser.chat_page import ENDLESS, ChatPage

SOURCE = "print('你好')\n```\nFile: not a file\n```"
WITH_A_FILE = """(target, kind) => {
  const data = new DataTransfer();
  data.items.add(new File(["one line"], `${kind}.txt`));
  const options = { bubbles: true, cancelable: true, dataTransfer: data, clipboardData: data };
  target.dispatchEvent(new (kind === "drop" ? DragEvent : ClipboardEvent)(kind, options));
}"""


@pytest.fixture
def chat(page, site):
    return ChatPage(page, site.url)


def attach(chat, name, content):
    with chat.page.expect_file_chooser() as chooser:
        chat.button("Attach text or code files").click()
    chooser.value.set_files({"name": name, "mimeType": "", "buffer": content})


def test_enter_sends_and_shift_enter_adds_a_line_to_a_growing_box(chat):
    height = chat.box.bounding_box()["height"]
    for key in ("Enter", "<", "Shift+Enter", "b"):
        chat.page.keyboard.press(key)
    assert chat.box.bounding_box()["height"] > height
    chat.page.keyboard.press("Enter")
    expect(chat.box).to_be_empty()
    assert chat.prompts.all_text_contents() == ["<\nb"]
    assert chat.box.bounding_box()["height"] == height


@pytest.mark.parametrize("key", [{"isComposing": True}, {"keyCode": 229}])
def test_enter_that_confirms_an_ime_candidate_does_not_send(chat, key):
    chat.box.fill("你好")
    chat.box.dispatch_event("compositionend")
    chat.box.dispatch_event("keydown", {"key": "Enter", **key})
    expect(chat.box).to_have_value("你好")
    chat.box.dispatch_event("keydown", {"key": "Enter"})
    expect(chat.prompts).to_have_text(["你好"])


def test_each_chat_has_a_draft_that_survives_a_reload(chat):
    chat.ask("First /count 3")
    chat.box.fill("for the first chat")
    chat.new_chat()
    expect(chat.box).to_be_empty()
    chat.box.fill("for a new chat")
    attach(chat, "notes.txt", b"notes")
    expect(chat.page.locator("#attachments")).to_contain_text("notes.txt")
    chat.page.reload()
    expect(chat.box).to_have_value("for a new chat")
    expect(chat.page.locator("#attachments")).to_contain_text("notes.txt")
    chat.open("First")
    expect(chat.box).to_have_value("for the first chat")


def test_an_unfinished_edit_is_kept_until_it_is_cancelled_or_sent(chat):
    chat.ask("First /count 3")
    chat.edit("Better /count 2")
    chat.new_chat()
    chat.open("First")
    expect(chat.editor).to_have_value("Better /count 2")
    chat.page.reload()
    chat.editor.press("Enter")
    expect(chat.answer).to_have_text("1 2")
    chat.wait_for("complete")
    chat.button("Previous version").click()
    expect(chat.prompts).to_have_text(["First /count 3"])
    expect(chat.editor).to_have_count(0)
    chat.edit("Never mind")
    chat.editor.press("Escape")
    assert chat.page.evaluate("localStorage.length") == 0


def test_typing_during_a_reply_is_kept_and_not_sent(chat):
    chat.start(ENDLESS)
    chat.box.fill("next")
    chat.box.press("Enter")
    expect(chat.alert).to_contain_text("still running")
    expect(chat.box).to_have_value("next")


def test_a_message_over_the_limit_is_refused_and_kept(chat, gateway):
    text = "🌍 " * (MESSAGE_CHARACTERS // 2) + "ab"
    chat.box.evaluate("(box, text) => box.value = text", text)
    chat.send_button.click()
    expect(chat.alert).to_contain_text("200,002 characters and the limit is 200,000")
    assert chat.box.input_value() == text
    assert not gateway.calls()


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_a_file_goes_as_a_fenced_block_and_shows_folded(chat, gateway, encoding, newline):
    attach(chat, "a b.py", (SOURCE + "\n").replace("\n", newline).encode(encoding))
    expect(chat.page.locator("#attachments")).to_contain_text("a b.py4 lines")
    chat.ask("/count 3")
    sent = gateway.requests()[-1]["messages"][-1]["content"]
    assert sent == f"/count 3\n\nFile: a b.py\n````py\n{SOURCE}\n````"
    expect(chat.prompts).to_have_text(["/count 3"])
    chat.page.locator(".sent-file summary").click()
    assert chat.page.locator(".sent-file pre").inner_text() == SOURCE


def test_files_can_be_dropped_pasted_and_removed(chat):
    for kind in ("drop", "paste"):
        chat.box.evaluate(WITH_A_FILE, kind)
        expect(chat.page.locator("#attachments")).to_contain_text(f"{kind}.txt")
    chat.button("Remove file").first.click()
    expect(chat.page.locator("#attachments .name")).to_have_text(["paste.txt"])


def test_a_file_that_cannot_be_sent_is_refused_with_the_cause(chat):
    chat.box.fill("my draft")
    for name, content, cause in (
        ("photo.png", b"\x89PNG\r\n\x1a\n\0\0", "is binary"),
        ("latin.txt", "café au lait".encode("latin-1"), "is binary or not UTF-8"),
        ("long.txt", b"x" * MESSAGE_CHARACTERS, "is too large: a message and its files can have 200,000"),
        ("huge.log", b"x" * 2_000_000, "is too large"),
        ("blank.txt", b"\n", "is empty"),
    ):
        attach(chat, name, content)
        expect(chat.alert).to_contain_text(f"“{name}” {cause}")
    expect(chat.box).to_have_value("my draft")
    expect(chat.page.locator("#attachments")).to_be_hidden()


def test_a_long_message_is_folded(chat):
    chat.ask("/count 3 " + "واژه " * 500 + "the end")
    expect(chat.prompts).to_have_css("direction", "rtl")
    expect(chat.prompts).not_to_contain_text("the end")
    chat.button("Show all").click()
    expect(chat.prompts).to_contain_text("the end")
