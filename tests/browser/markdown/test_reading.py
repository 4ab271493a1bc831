import pytest
from playwright.sync_api import expect

from tests.browser.chromium import assert_accessible
from tests.browser.harness import SAMPLE
from tests.browser.markdown.rendering import attributes, fetched, render, texts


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
    links = ["mailto:a@b.org", "https://a.org/x_y", "https://b.org/z", "http://c.org", "http://c.org"]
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
    assert "mhchem" not in fetched(page)
    render(page, "\\ce{H2O}")
    assert "mhchem" in fetched(page)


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
