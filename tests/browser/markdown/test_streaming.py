import random
import re

import pytest
from playwright.sync_api import expect

from tests.browser.harness import SAMPLE
from tests.browser.markdown.rendering import (
    assert_streams_like_whole,
    paint,
    render,
    split_randomly,
    texts,
)

FRAGMENTS = [
    *["\n"] * 8, *["\n\n"] * 5, "\r\n", "\r", " ", "  ", "    ", "\t", "word", "two words", "你好🌍", "x^2",
    "- ", "* ", "1. ", "2) ", "> ", "# ", "---", "===", "```", "```js\n", "~~~", "`", "*", "**", "_", "~~",
    "| a | b |\n", "|---|--:|\n", "|", "$", "$$", "\\[", "\\]", "\\(", "\\)", "\\", "<b>", "&amp;", '"',
    "[r]", "[r]: https://a.org", "[R]: https://b.org\n", "[t](", "https://c.org", ")", "![", "]", "[ ] ",
    "so \\[", "so $$", "\\begin{align}", "\\end{align}", "```math\n", "\\|", "[1]",
    "[1]: https://d.org\n", "سلام",
]  # fmt: skip


def test_any_split_of_any_text_ends_like_rendering_it_whole(page):
    rng = random.Random(1)
    for _ in range(300):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randint(5, 80)))
        assert_streams_like_whole(page, split_randomly(text, rng, rng.choice([1, 4, 30])))
    assert_streams_like_whole(page, list(SAMPLE))
    assert_streams_like_whole(page, list("a\n#b\n\n" * 200))


def test_cuts_in_very_long_blocks_do_not_depend_on_the_split(page):
    rng = random.Random(3)
    fragments = [fragment for fragment in FRAGMENTS if not re.search("js|math|align|[$(]", fragment)]
    for _ in range(25):
        opening, repeated = ("".join(rng.choices(fragments, k=rng.randint(1, 8))) for _ in range(2))
        text = opening + repeated * (20_000 // len(repeated))
        assert_streams_like_whole(page, split_randomly(text, rng, 2000))


def numbered(template, count):
    return "".join(template.format(f"w{number}w") for number in range(count))


LONG_BLOCKS = {
    "fence": ("```python\n" + numbered("x = '{}'\n\n", 3000) + "```\nEnd", "pre"),
    "nested fence": ("- a\n  - b\n    ```\n" + numbered("    # {}\n", 3000) + "    ```\nEnd", "pre"),
    "one line of code": ("```\n" + numbered("{}🌍", 3000) * 2 + "\n```\nEnd", "pre"),
    "table": ("| a | b |\n|---|---|\n" + numbered("| {} | x |\n", 3000), "td"),
    "list": (numbered("- {} and *more*\n", 3000), "li"),
    "nested list": ("1. top\n" + numbered("    - {} item\n", 3000), "li li"),
    "quote": (numbered("> {} said\n", 3000), "blockquote"),
    "paragraph": (numbered("Word {} here. ", 3000), "p"),
    "late references": (numbered("[{}][r]\n\n", 3000) + "[r]: https://a.org", "a"),
}


@pytest.mark.parametrize("name", LONG_BLOCKS)
def test_a_very_long_block_keeps_its_kind_and_all_its_text(page, name):
    text, selector = LONG_BLOCKS[name]
    shown = "".join(texts(render(page, text), selector))
    assert re.findall(r"w\d+w", shown) == re.findall(r"w\d+w", text)
    assert "End" not in shown
    assert_streams_like_whole(page, split_randomly(text, random.Random(2), 3000))


def test_a_very_long_fence_stays_one_block(page):
    text, _ = LONG_BLOCKS["fence"]
    assert texts(render(page, text), "pre") == [text.removeprefix("```python\n").removesuffix("\n```\nEnd")]


@pytest.mark.parametrize("unit", [">", "- ", "*", "*a **b ", "[", "![a](", "\\(", "$a ", "`a``", "|a", "\n"])
def test_degenerate_text_is_shown_to_its_end_in_a_shallow_tree(page, unit):
    reply = render(page, unit * (40_000 // len(unit)) + "END")
    assert reply.text_content().endswith("END")
    assert reply.locator(" ".join(["*"] * 40)).count() == 0


def test_half_written_markup_does_not_flash(page):
    for text, shown in {
        "Some **bol": "Some bol",
        "Some **bold*": "Some bold",
        "Some **": "Some",
        "Call `run(": "Call run(",
        "See [the docs](https://exa": "See the docs",
        "Intro\n-": "Intro",
        "Intro\n\n| a | b |\n|--": "Intro",
        "2 ** 3": "2 ** 3",
        "2**3": "2**3",
        "(a+b)**2": "(a+b)**2",
        "Match src/**/*.js or": "Match src/**/*.js or",
        "Pass **kwargs on": "Pass **kwargs on",
        "Call table[key](a": "Call table[key](a",
    }.items():
        page.evaluate("stream = null")
        reply = paint(page, text)
        assert (reply.text_content(), reply.locator("h2").count()) == (shown, 0)


def test_code_is_coloured_while_it_streams(page):
    reply = paint(page, "```python\nimport os\n")
    expect(reply.locator(".hljs-keyword")).to_have_text("import")


SELECT = """words => {
  const walker = document.createTreeWalker(reply, NodeFilter.SHOW_TEXT);
  while (!walker.nextNode().data.includes(words));
  const start = walker.currentNode.data.indexOf(words);
  getSelection().setBaseAndExtent(walker.currentNode, start + words.length, walker.currentNode, start);
}"""


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("First, pick me", " and more.\n\nSecond\n\nThird\n\n"),
        ("An *open pick me", " closed* now"),
        ("- a\n- pick me", "\n\n- loose\n"),
        ("Title pick me", "\n===\n"),
        ("See [pick me][1]\n\nb\n\nc\n\nd", "\n\n[1]: https://a.org"),
        ("```python\nx = 1 # pick me", "\n" + "y = 2\n" * 80 + "```\n"),
    ],
)
def test_a_selection_survives_streaming_and_the_finish(page, start, rest):
    paint(page, start)
    page.evaluate(SELECT, "pick me")
    for piece in (rest[:3], rest[3:]):
        paint(page, piece)
        assert page.evaluate("getSelection().toString()") == "pick me"
    page.evaluate("stream.finish()")
    assert page.evaluate("[getSelection().toString(), getSelection().direction]") == ["pick me", "backward"]


def test_without_frames_text_collects_and_the_finish_shows_it(page):
    result = page.evaluate("""async () => {
      let requests = 0, paints = 0;
      window.requestAnimationFrame = () => ++requests;
      const stream = new MarkdownStream(reply, { onRender: () => paints++ });
      for (let count = 0; count < 5000; count++) stream.append("a word\\n\\n");
      const waiting = [requests, paints];
      await stream.finish();
      return [waiting, reply.querySelectorAll("p").length, stream.text.length];
    }""")
    assert result == [[1, 0], 5000, 40_000]


def test_a_finished_reply_can_be_continued(page):
    paint(page, "Half **a")
    page.evaluate("stream.finish()")
    assert texts(paint(page, " word** more"), "p") == ["Half a word more"]


def test_rendering_again_stops_the_earlier_stream(page):
    page.evaluate("""() => Promise.all([
      renderMarkdown(reply, "old\\n\\n".repeat(9000)), renderMarkdown(reply, "new"),
    ])""")
    assert page.locator("#reply").text_content() == "new"


@pytest.mark.parametrize("lines", [500, 2000])
def test_a_long_fence_is_laid_out_in_full_only_up_to_a_size(page, lines):
    wide_line = "wide " * 100
    page.evaluate("text => renderMarkdown(reply, text)", f"```\n{wide_line}\n" + "line\n" * lines + "```")
    assert (page.locator(".lazy").count() > 0) == (lines == 2000)
    assert page.locator("pre").text_content().count("line") == lines
    page.wait_for_function("() => reply.querySelector('pre').scrollWidth > 2 * reply.clientWidth")
