import random
import re

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import assert_accessible
from tests.browser.harness import SAMPLE, serve_harness


@pytest.fixture(scope="module")
def harness():
    with serve_harness() as address:
        yield address


@pytest.fixture
def page(page, harness):
    page.goto(harness)
    return page


def render(page, text):
    page.evaluate("text => renderMarkdown(reply, text)", text)
    return page.locator("#reply")


def paint(page, text):
    page.evaluate("text => paint(text)", text)
    return page.locator("#reply")


def texts(reply, selector):
    return reply.locator(selector).all_text_contents()


def attributes(reply, selector, name):
    return reply.locator(selector).evaluate_all("(all, name) => all.map(e => e.getAttribute(name))", name)


def fetched(page):
    return " ".join(page.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)"))


def split_randomly(text, rng, longest):
    pieces = []
    while text:
        size = rng.randint(1, longest)
        pieces.append(text[:size])
        text = text[size:]
    return pieces


def assert_streams_like_whole(page, pieces):
    streamed, whole = page.evaluate(
        "async pieces => [await streamAtOnce(pieces), await renderWhole(pieces.join(''))]", pieces
    )
    assert streamed.split("<") == whole.split("<"), repr(pieces)[:2000]


# Reading


def test_tables_lists_and_fences_nest(page):
    reply = render(page, SAMPLE)
    assert texts(reply, "ol ul li") == ["Divide by twelve", "Keep all the digits"]
    assert texts(reply, "ol .code-head span") == ["python"]
    assert texts(reply, "ol .hljs-keyword") == ["def", "while", "yield"]
    assert attributes(reply, "[data-task]", "data-task") == ["done", "open"]
    assert texts(reply, "td.align-right") == ["$103.28", "$103.00"]
    assert texts(reply, "td")[-1] == "A fee of $25\nVariable"
    expect(reply.locator("td.align-right").first).to_have_css("text-align", "right")


def test_dollar_signs_that_are_not_math_stay_text(page):
    for text in [
        "It costs $1.50 now and $4 later.",
        "From $5-$10, or $5/$10, or $20,000 to $30,000",
        "US$5 or 5$, and 10 $ or 20 $ there",
        "Either $5 or 10$.",
        "价格$5，折扣后4$",
        "Set $HOME/$USER and $PATH:$GOPATH or ${A}${B}",
        "Cheap ($), fair ($$) or dear ($$$)",
        "$$ is the shell's id",
        "Pay $ 5 and $ 10",
    ]:
        reply = render(page, text)
        assert (reply.text_content(), reply.locator(".math").count()) == (text, 0)
    reply = render(page, "It costs **$1.50** now and $4 later. See \\[1\\], `$a$` and \\$b\\$.")
    assert texts(reply, "strong") == ["$1.50"]
    assert reply.text_content() == "It costs $1.50 now and $4 later. See [1], $a$ and $b$."


def test_math_is_found_in_every_delimiter(page):
    for text, formulas in {
        "$5 and $10, where $x^2$": ["x^2"],
        "$5 ($x$ each), the $n$th, $2x + 1$ and $ a_1 $": ["x", "n", "2x + 1", "a_1"],
        "设$a*b*c$为\\(y_1\\)。": ["a*b*c", "y_1"],
        "so \\[ e^x \\] holds, as does $$y$$.": ["e^x", "y"],
        "Then:\n$$\na\n=\nb\n- c\n$$\nDone": ["a\n=\nb\n- c"],
        "Then $$\na\n$$\n\nand $b$": ["a", "b"],
        "- item\n  \\[\n  a \\\\[2pt]\n  + b\n  \\]": ["a \\\\[2pt]\n+ b"],
        "> $$\n> a\n> $$": ["a"],
        "| $a$ |\n|---|\n| $\\$5$ |": ["a", "\\$5"],
    }.items():
        assert texts(render(page, text), ".katex annotation") == formulas, text


def test_a_formula_that_cannot_be_set_shows_its_source(page):
    doubling = "\\def\\a{" + "x" * 900 + "}\\def\\b{" + "\\a" * 900 + "}\\b"
    wide = "\\begin{alignedat}{999999999}a\\end{alignedat}"
    deep = "\\sqrt{" * 200 + "x" + "}" * 200
    vast = "\\begin{matrix}" + ("1&" * 30 + "1\\\\") * 60 + "\\end{matrix}"
    for tex in ["\\frac{1", doubling, wide, deep, vast, "{" * 1900 + "x"]:
        assert render(page, f"\\({tex}\\)").text_content() == f"\\({tex}\\)"


def test_large_formulas_that_people_write_are_set(page):
    continued_fraction = "\\cfrac{1}{1+" * 12 + "x" + "}" * 12
    matrix = "\\begin{pmatrix}" + ("a_{ij}&" * 11 + "1\\\\") * 12 + "\\end{pmatrix}"
    assert render(page, f"$${continued_fraction}$$ $${matrix}$$").locator(".katex").count() == 2


def test_math_needs_no_inline_style_and_loads_nothing(page):
    commands = ["\\pmb{x}", "\\fcolorbox{red}{blue}{x}", "\\vec{x}\\cancel{y}\\sqrt{z}\\color{red}x"]
    commands += ["\\left\\{\\rule{1em}{9em}\\oiint\\right."]
    commands += ["\\href{https://example.com}{x}", "\\includegraphics[height=1em]{https://example.com/a.png}"]
    reply = render(page, " ".join(f"\\({command}\\)" for command in commands))
    assert reply.locator(".katex").count() == len(commands)
    assert reply.locator("a, img").count() == 0


def test_emphasis_works_beside_cjk_punctuation(page):
    reply = render(page, "**名称（name）**内容，**注意：**这是 snake_case_name")
    assert texts(reply, "strong") == ["名称（name）", "注意："]
    assert reply.text_content() == "名称（name）内容，注意：这是 snake_case_name"


def test_each_block_takes_its_own_direction(page):
    reply = render(page, "`x` مرحبا\n\nHello\n\n- שלום\n\n> שלום\n\n| א |\n|---|\n\n```\nשלום\n```")
    directions = reply.evaluate("e => [...e.children].map(block => getComputedStyle(block).direction)")
    assert directions == ["rtl", "ltr", "rtl", "rtl", "rtl", "ltr"]


def test_html_is_shown_as_text(page):
    html = '<script>alert(1)</script> <img src=x onerror="alert(1)"> <b>bold</b><br> <!-- note -->'
    reply = render(page, f"{html}\n\n```html\n{html} &amp;\n```")
    assert texts(reply, "p, pre") == [html, f"{html} &amp;"]
    assert reply.locator("script, img, b, br").count() == 0


def test_an_image_becomes_a_link(page):
    reply = render(
        page, "![A cat](https://example.com/c.png) [![](https://example.com/b.svg)](https://a.org)"
    )
    assert texts(reply, "a") == ["Image: A cat", "Image"]
    assert attributes(reply, "a", "href") == ["https://example.com/c.png", "https://a.org"]
    assert reply.locator("img").count() == 0


def test_only_web_and_mail_addresses_become_links(page):
    unsafe = [
        "javascript:alert(1)",
        "JaVa&#83;cript:x",
        "data:text/html,x",
        "/admin/",
        "//a.org",
        "file:///x",
        "",
    ]
    reply = render(page, " ".join(f"[x]({url}) <{url}> ![x]({url})" for url in unsafe) + " main.py")
    assert attributes(reply, "a", "href") == []
    reply = render(
        page, "[a](mailto:a@b.org), https://a.org/x_y. 见https://b.org/z，然后 [c][1]\n\n[1]: http://c.org"
    )
    links = ["mailto:a@b.org", "https://a.org/x_y", "https://b.org/z", "http://c.org"]
    assert attributes(reply, "a", "href") == links
    assert set(attributes(reply, "a", "rel")) == {"noopener noreferrer"}


def test_copy_gives_the_exact_code_and_confirms_in_the_pages_language(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("setLabels({ copy: '复制', copied: '已复制' })")
    code = "\n".join(f"\tprint('<{number}>')  # 你好\n" for number in range(100)) + "end"
    reply = render(page, f"```python\n{code}\n```")
    page.get_by_role("button", name="复制").click()
    expect(page.get_by_role("button")).to_have_text("已复制")
    assert page.evaluate("navigator.clipboard.readText()") == code
    reply.locator("code").select_text()
    assert page.evaluate("getSelection().toString()") == code


def test_libraries_load_compressed_and_only_when_needed(page):
    render(page, "Just **text** for $5.\n\n```\nplain\n```")
    assert "typeset" not in fetched(page)
    assert page.workers == []
    sizes = page.evaluate("performance.getEntriesByType('resource').map(entry => entry.encodedBodySize)")
    assert 0 < sum(sizes) < 65_000
    render(page, "$x$\n\n```js\nlet x\n```")
    assert "typeset" in fetched(page)
    assert len(page.workers) == 1


def test_text_stays_readable_when_the_libraries_cannot_load(page):
    page.context.route("**/{typeset-*,highlight-worker}.js", lambda route: route.abort())
    reply = render(page, "$x^2$\n\n```js\nlet x\n```")
    assert texts(reply, "p, pre") == ["$x^2$", "let x"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_reply_is_accessible_and_fits_a_phone(new_page, harness, scheme):
    page = new_page(color_scheme=scheme, viewport={"width": 360, "height": 700})
    page.goto(harness)
    awkward = f"#### Deep\n\n#\n\n| | a |\n|-|-|\n| b | c |\n\n[](https://a.org) {'w' * 200} $${'xy' * 60}$$"
    reply = render(page, f"{awkward} ${'xy' * 60}$\n\n{SAMPLE}```diff\n+a\n-b\n```")
    assert_accessible(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert reply.locator(".table-scroll").last.evaluate("e => e.scrollWidth > e.clientWidth")


# Streaming

FRAGMENTS = [
    *["\n"] * 8, *["\n\n"] * 5, "\r\n", "\r", " ", "  ", "    ", "\t", "word", "two words", "你好🌍", "x^2",
    "- ", "* ", "1. ", "2) ", "> ", "# ", "---", "===", "```", "```js\n", "~~~", "`", "*", "**", "_", "~~",
    "| a | b |\n", "|---|--:|\n", "|", "$", "$$", "\\[", "\\]", "\\(", "\\)", "\\", "<b>", "&amp;", '"',
    "[r]", "[r]: https://a.org", "[R]: https://b.org\n", "[t](", "https://c.org", ")", "![", "]", "[ ] ",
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
    fragments = [fragment for fragment in FRAGMENTS if not re.search("js|[$(]", fragment)]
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
