import json
import tracemalloc
from uuid import uuid4

import orjson
import pytest
from asgiref.sync import async_to_sync
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from chatsite.accounts.identity import COOKIE_NAME
from chatsite.chat.models import Turn
from chatsite.chat.open_blocks import closed
from tests.chat.stored_chats import store_chats
from tests.chat.test_views import add_sibling, body, store

stored = pytest.mark.django_db(transaction=True)


@pytest.fixture
def client(client):
    client.cookies[COOKIE_NAME] = "mine"
    return client


@stored
def test_markdown_export_has_the_showing_branch_with_its_costs(client):
    chat = store(('Say "hi"/你好', "Hello"))
    add_sibling(chat.turns.get(), "Another")
    response = client.get(f"/c/{chat.pk}/export.md")
    assert response["Content-Disposition"] == "attachment; filename*=utf-8''say-hi%E4%BD%A0%E5%A5%BD.md"
    text = body(response)
    assert "Hello\n\n*$0.000198 · 20 in · 70 out · reported*" in text
    assert "on every branch: $0.000396" in text
    assert "Another" not in text
    assert "## 你\n" in body(client.get(f"/c/{chat.pk}/export.md", headers={"Accept-Language": "zh-hans"}))


@stored
def test_json_export_has_every_branch_and_exact_figures(client):
    chat = store(cost=1_979_901)
    add_sibling(chat.turns.get(), "Another")
    Turn.objects.create(key=uuid4(), chat=chat, prompt="Imported", answer="Unpaid")
    text = body(client.get(f"/c/{chat.pk}/export.json"))
    unpaid, *turns = json.loads(text)["turns"]
    assert [(turn["answer"], turn["cost_usd"], turn["ceiling_usd"]) for turn in turns] == [
        ("Answer", "0.0001979901", None),
        ("Another", "0.0001979901", None),
    ]
    assert unpaid["answer"] == "Unpaid"
    assert text == orjson.dumps(json.loads(text), option=orjson.OPT_INDENT_2).decode()


@stored
@pytest.mark.parametrize("count", [1, 120])
def test_exporting_everything_includes_what_deleted_chats_cost(client, count):
    chats = store_chats("mine", [[("Question", f"Answer {number}")] * 5 for number in range(count)])
    store(cookie="theirs")
    client.post(f"/c/{chats[0].pk}/delete/")
    documents = {each["id"]: each for each in json.loads(body(client.get("/chats/export.json")))}
    assert set(documents) == {str(chat.pk) for chat in chats}
    (deleted,) = [document for document in documents.values() if document.get("deleted")]
    assert deleted["total"] == "$0.00099"
    assert "prompt" not in deleted["turns"][0]
    for number, chat in enumerate(chats[1:], 1):
        assert [turn["answer"] for turn in documents[str(chat.pk)]["turns"]] == [f"Answer {number}"] * 5


@stored
def test_large_chat_is_exported_without_being_held_in_memory(client):
    chat = store(*[("Question", "word " * 40_000)] * 100)

    @async_to_sync
    async def size(response):
        return sum([len(piece) async for piece in response])

    for path in (f"/c/{chat.pk}/export.md", f"/c/{chat.pk}/export.json", "/chats/export.json"):
        client.head(path)
        tracemalloc.start()
        try:
            assert size(client.get(path)) > 20_000_000
            assert tracemalloc.get_traced_memory()[1] < 8_000_000
        finally:
            tracemalloc.stop()


@stored
def test_exports_list_sources_and_close_fences(client):
    chat = store(("Why?\n~~~\nasked", "See [1][3].\n```py\nx = 1"), ("Next", "Done"))
    sources = [
        {"number": 1, "url": "https://a.example/(x", "title": "<b>A</b> ](javascript:x)"},
        {"number": 2, "url": "", "title": "[x](https://evil.example)"},
        {"number": 3, "url": "https://c.example/", "title": ""},
    ]
    chat.turns.filter(parent=None).update(sources=sources)
    html = MarkdownIt().render(body(client.get(f"/c/{chat.pk}/export.md")))
    assert html.count("<h2>") == 4
    assert '<li>[1] <a href="https://a.example/(x">&lt;b&gt;A&lt;/b&gt; ](javascript:x)</a></li>' in html
    assert "<li>[2] [x](https://evil.example)</li>" in html
    assert '<li>[3] <a href="https://c.example/">' in html
    first, _ = json.loads(body(client.get(f"/c/{chat.pk}/export.json")))["turns"]
    assert (first["sources"], first["answer"]) == (sources, "See [1][3].\n```py\nx = 1")


@pytest.mark.parametrize(
    ("text", "added"),
    [
        ("```py\nx = 1", "\n```"),
        ("```py\nx = 1\n", "```"),
        ("```py\r\nx = 1\r\n", "```"),
        ("```", "\n```"),
        ("```\nx\n``", "\n```"),
        ("~~~~\n```\n~~~", "\n~~~~"),
        ("````md\n```py\nx\n```", "\n````"),
        ("1. Run\n   - this:\n\n     ```sh\n     ls", "\n     ```"),
        ("10. ```sh\n    ls", "\n    ```"),
        ("> - ```\n>   x", "\n>   ```"),
        ("- a\n  ```\n  x\n```", "\n```"),
        ("$$\nx =\n\n- y", "\n$$"),
        ("$$a$$ and\n$$\nb\n$$\nso $$\\frac{1}{", "\n$$"),
        ("- So\n  \\[\n  x^2", "\n  \\]"),
        ("\\begin{align*}\nx &= 1 \\\\[2pt]", "\n\\end{align*}"),
        ("<!-- a note\n\nmore", "\n-->"),
        ("<script>\nlet a;", "\n</script>"),
        ("```\n$$\n```\nUse `$$` or ``` here.", ""),
        ("- ```\n>", ""),
        ("    ```\n    indented", ""),
        ("Cheap: $, dear: $$\n\n- $$ moderate\n\nSee \\[1\\].", ""),
        ("$$\n\\begin{aligned}x\\end{aligned}\n$$", ""),
    ],
)
def test_what_a_text_leaves_open_is_closed(text, added):
    assert closed(text) == text + added


PARTS = ["```", "````", "~~~", "\n", "\n", "\n\n", "- ", "1. ", "> ", "  ", "\t", "x", "<pre>", "\r"]


@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_heading_after_a_closed_text_is_a_heading(text):
    assert closed(text).startswith(text)
    assert MarkdownIt().render(closed(text) + "\n\n## You").endswith("<h2>You</h2>\n")
