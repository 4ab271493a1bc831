"""What a model wrote is all shown, with its meaning. Each text is also streamed a character at a time."""

import re

from tests.browser.markdown.rendering import assert_streams_like_whole, attributes, render, texts

FORMULAS = ".katex annotation"
ROWS = """reply => [...reply.querySelectorAll("tr")].map(row => [...row.cells].map(cell => {
  const copy = cell.cloneNode(true);
  for (const math of copy.querySelectorAll(".katex")) {
    math.replaceWith(`<${math.querySelector("annotation").textContent}>`);
  }
  return copy.textContent;
}))"""
DIRECTIONS = "all => all.map(element => getComputedStyle(element).direction).join(' ')"


def show(page, text):
    assert_streams_like_whole(page, list(text))
    return render(page, text)


def assert_shown(page, read, cases):
    assert {text: read(render(page, text)) for text in cases} == cases
    assert_streams_like_whole(page, list("\n\n".join(cases)))


def assert_unchanged(page, lines):
    assert_shown(page, lambda reply: reply.text_content(), {line: line for line in lines})


def test_a_row_keeps_every_cell_and_the_bars_in_its_code_and_formulas(page):
    rows = {
        "| Bayes | $P(A|B)$ | needs a prior |": ["Bayes", "<P(A|B)>", "needs a prior"],
        "| count | `ls | wc -l` | lines |": ["count", "ls | wc -l", "lines"],
        "| `a || b` | ``a | `b` c`` | `|` |": ["a || b", "a | `b` c", "|"],
        r"| $|x|$ | \(a | b\) | $$\{x | x > 0\}$$ |": ["<|x|>", "<a | b>", r"<\{x | x > 0\}>"],
        "|$|x|$|$a | b$|$ P(A | B) $|": ["<|x|>", "<a | b>", "<P(A | B)>"],
        r"| $\|x\|$ | $D(P\|Q)$ | $P(A\|B)$ |": [r"<\|x\|>", r"<D(P\|Q)>", "<P(A|B)>"],
        r"| a \| b | `a \| b` | `grep 'a\|b' | wc` |": ["a | b", "a | b", r"grep 'a\|b' | wc"],
        "| short | `ls | wc` |": ["short", "ls | wc", ""],
        "| $5 | US$ | 10$ |": ["$5", "US$", "10$"],
        "|$5|$a|$b|": ["$5", "$a", "$b"],
        "| $$ | a+b | $$ |": ["$$", "a+b", "$$"],
        "| ` | tick | ` |": ["`", "tick", "`"],
        "| 1 | 2 | 3 | 4 | 5 |": ["1", "2", "3", "4", "5"],
        "| 1 | 2 | 3 | |": ["1", "2", "3"],
    }
    cases = {f"| a | b | c |\n|-|-|-|\n{row}": cells for row, cells in rows.items()}
    assert_shown(page, lambda reply: reply.evaluate(ROWS)[1], cases)
    reply = show(page, "> $P(A|B)$ | `a|b`\n> -|-\n> 1 | 2 | 3")
    assert reply.evaluate(ROWS) == [["<P(A|B)>", "a|b", ""], ["1", "2", "3"]]


def test_one_very_wide_row_does_not_pad_a_long_table(page):
    reply = render(page, "| a |\n|-|\n" + "| b " * 200 + "\n| c |" * 200)
    assert texts(reply, "td") == ["b"] * 200 + ["c"] * 200


def test_sources_are_listed_and_citations_link_to_them(page):
    sources = '[^1]: https://a.org/1\n[^b]: Smith, 2020\n[2]: https://b.org "B"\n[3]: https://c.org'
    sources += "\n[3]: https://d.org\n[unused]: https://e.org/a%20b"
    for heading in ("## Sources\n\n", "Sources\n"):
        reply = show(page, f"Yes[^1][^b], see [2][3][4].\n\n{heading}{sources}")
        assert texts(reply, "p")[0] == "Yes[^1][^b], see [2][3][4]."
        assert texts(reply, "p")[1].endswith(sources)
        cited = ["https://a.org/1", "https://b.org", "https://c.org"]
        assert attributes(reply, "a", "href") == [*cited, *cited, "https://d.org", "https://e.org/a%20b"]
    assert texts(show(page, "[[1]](https://a.org) [2](https://b.org)"), "a") == ["[1]", "2"]


def test_names_patterns_and_arithmetic_keep_their_signs(page):
    assert_unchanged(page, [
        "Edit __init__.py, pkg/__about__.py and __pycache__/",
        'if __name__ == "__main__": call __init__, __radd__ or obj.__odd__ and __other__()',
        "__post_init__, __FILE__, __proto__ and _private_.py",
        "2*3*4 and 2**3**4 and 1.5*2*.5 and 2*-3*4",
        "a*b*c, width*height*depth, 2*π*r and (a+b)*(c+d)*(e+f)",
        "x**2 + y**2, a**n + b**n, (a+b)**2 - (a-b)**2, a[i]*b[i]*c[i]",
        "$5*3*2, 5%*2*3, 3米*4米*5米，体积=长*宽*高",
        "*.py,*.js or *.* and test_*.py or *_test.go and *.tar.*",
        "src/**/*.js, **/*.ts, **/node_modules/** and a/*/b/*/c",
        "src/**, lib/** and logs/*, tmp/*",
        "*/5 * * * * and /*note*/ and ^.*foo.*$",
        "COUNT(*) or COUNT(*), '*' or '*', (_, _) and x^*, y^*",
        "f(*args, **kwargs) or g(*args,**kwargs), A* and B*",
        "138****1234 and 139****5678, f**k and s**t",
        "Fill in (____) and (____), a_{i}_{j} + b_{i}_{j}",
        r"C:\Users\_me\.ssh\*.pub, \\server\share and \d+\.\d+ or example\.com",
        "handlers[name]() and https://xn--80ak6aa92e.com/%41",
        "img-*-*.png, |a|*|b|*|c|, rm *~ a*, int *p; char* q", r"Cut off at \( \frac{1",
        "42.", "*", ">= 5", ">50% agree", ">>> print(1)",
    ])  # fmt: skip
    assert texts(show(page, "- > 5 years\n- < 5 years"), "li") == ["> 5 years", "< 5 years"]
    assert texts(show(page, "```js title=app.js\nx\n```"), ".code-head span") == ["js title=app.js"]
    assert show(page, r"\*a\* 1\. my\_name \\ \#").text_content() == "*a* 1. my_name \\ #"


def test_real_emphasis_still_works(page):
    def tagged(reply):
        return re.sub("<(/?)(.)(?:trong|m)>", r"<\1\2>", reply.locator("p").inner_html())

    assert_shown(page, tagged, {
        "**a** *b* __bold__ _c_ __two words__": "<s>a</s> <e>b</e> <s>bold</s> <e>c</e> <s>two words</s>",
        "***a*** *_b_* **c***d*": "<e><s>a</s></e> <e><e>b</e></e> <s>c</s><e>d</e>",
        "**H**yper**T**ext, un**believ**able": "<s>H</s>yper<s>T</s>ext, un<s>believ</s>able",
        "the *n*th, **10**x, **50%**(net)": "the <e>n</e>th, <s>10</s>x, <s>50%</s>(net)",
        "**a**/**b**, *c*/*d*, _e_/_f_": "<s>a</s>/<s>b</s>, <e>c</e>/<e>d</e>, <e>e</e>/<e>f</e>",
        "and/**or** **$5**/**$6** (a)**be it**": "and/<s>or</s> <s>$5</s>/<s>$6</s> (a)<s>be it</s>",
        "**src/**, **.env**, **/etc/hosts**": "<s>src/</s>, <s>.env</s>, <s>/etc/hosts</s>",
        "**__init__.py** **use *.py** **2*3*4**": "<s>__init__.py</s> <s>use *.py</s> <s>2*3*4</s>",
        "*use a*b here*, **x**2 + y** and *2*3*": "<e>use a*b here</e>, <s>x**2 + y</s> and <e>2*3</e>",
        '(*a*), "*b*", *Done.* x-*c* *d*[1]': '(<e>a</e>), "<e>b</e>", <e>Done.</e> x-<e>c</e> <e>d</e>[1]',
        "是*重点*的，用Go**很好**，共**3**个": "是<e>重点</e>的，用Go<s>很好</s>，共<s>3</s>个",
    })  # fmt: skip


def test_a_list_keeps_its_numbers_and_signs(page):
    assert attributes(show(page, "3. a\n2. b\n1. c\n3. d"), "li", "value") == [None, "2", "1", "3"]
    assert attributes(show(page, "1. a\n1. b"), "li", "value") == [None, None]
    lists = show(page, "+ fast\n- dear").locator("ul")
    assert lists.evaluate_all("all => all.map(list => getComputedStyle(list).listStyleType[1])") == ["+", "−"]


def test_formulas_are_set_however_they_are_marked(page):
    assert_shown(page, lambda reply: texts(reply, FORMULAS), {
        "If $ x > 0 $, $ f(x) $, $ a - b $, $ 2x + 1 $, $ AB $.": ["x > 0", "f(x)", "a - b", "2x + 1", "AB"],
        "Then $ x^2$, $y < 1 $, $ 5 $, $ n! $ and step 1 $ x = 2 $": ["x^2", "y < 1", "5", "n!", "x = 2"],
        "```math\na\n- b\n```\n\n~~~math\n$$c$$\n~~~": ["a\n- b", "c"],
        "```latex\n\\[a\\]\n```\n\n`\\ce{H2O}`": [],
        r"\ce{SO4^{2-}}, $\ce{A -> B}$, \(\pu{5 kJ}\), \boxed{\frac{1}{2}}": [
            r"\ce{SO4^{2-}}", r"\ce{A -> B}", r"\pu{5 kJ}", r"\boxed{\frac{1}{2}}",
        ],
        "So \\[\na\n=\nb\n- c\n\\] and \\[ d\n\n+ e \\] hold": ["a\n=\nb\n- c", "d\n\n+ e"],
        "One\ntwo: $$\na\n- b\n$$\nthree \\(c\n+ d\\)": ["a\n- b", "c\n+ d"],
        "1. So \\[\na\n+ b\n\\]\n2. Next\n\n> So \\[\n> c\n> - d\n> \\]": ["a\n+ b", "c\n- d"],
        r"$x = 5% + y$": [r"x = 5\% + y"],
    })  # fmt: skip


def test_environments_are_set_without_delimiters(page):
    names = ["align*", "align", "aligned", "eqnarray*", "flalign", "pmatrix", "cases", "split"]
    bodies = dict.fromkeys(names, "a &= b \\\\\n- c &= d\n")
    bodies |= dict.fromkeys(["equation", "gather*", "multline"], "a\n=\n\nb \\label{eq:b}")
    for name, body in bodies.items():
        tex = f"\\begin{{{name}}}\n{body}\n\\end{{{name}}}"
        reply = show(page, f"Thus\n{tex}\nand so {tex} holds.\n\n- item")
        assert (reply.locator(".katex").count(), texts(reply, "li")) == (2, ["item"]), name
        assert "eq:b" not in "".join(texts(reply, ".katex-html"))
    assert show(page, r"$\begin{align}a&=b\end{align}$").locator(".katex").count() == 1


def test_what_only_resembles_a_formula_stays_text(page):
    assert_unchanged(page, [
        "5 $ + 10 $ = 15 $", "$ 5 + $ 10 = $ 15", "From 5 $ - 10 $ or 5 $ à 10 $", "$5 > $4 and $3 < $6",
        "Use $ for amounts > 5 and $ for less", "The $ or $ sign", "Set $a = $b and $x > $y", "$ 5 - 10 $ 20",
        r"Put it between \begin{align} and \end{align}, or use \ce{...}",
        "\\begin{tabular}{ll}\na & b \\\\\n\\end{tabular}",
    ])  # fmt: skip
    assert show(page, r"\[see the note, 3\]").text_content() == "[see the note, 3]"
    for items in (["Price: $$", "A + B", "Price: $$"], ["Luigi $$", "Mario $$"], ["Open \\[", "b", "c"]):
        assert show(page, "- " + "\n- ".join(items)).locator("li").count() == len(items)


def test_copying_gives_formulas_as_tex(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])

    def copied(select):
        page.evaluate(f"() => {{ const part = name => reply.querySelector(name); {select} }}")
        page.keyboard.press("ControlOrMeta+C")
        return page.evaluate("navigator.clipboard.readText()").strip()

    reply = render(page, "Take $\\frac{1}{2}$ of it.\n\n\\[x^2\\]\n\n| a | b |\n|-|-|\n| $c$ | d |")
    before = reply.inner_html()
    everything = copied("getSelection().selectAllChildren(reply)")
    assert everything == "Take $\\frac{1}{2}$ of it.\n\n\\[x^2\\]\n\na\tb\n$c$\td"
    assert copied("getSelection().selectAllChildren(part('.mfrac'))") == "$\\frac{1}{2}$"
    up_to_next = "getSelection().setBaseAndExtent(reply, 0, part('.math-display .katex-html'), 0)"
    assert copied(up_to_next) == "Take $\\frac{1}{2}$ of it."
    assert reply.inner_html() == before

    render(page, "$$\\frac{\\frac12}{\\frac34}$$\n\n" * 30)
    bottom = page.evaluate("scrollTo(0, 1e6), scrollY")
    assert copied("getSelection().selectAllChildren(reply)").count("\\frac34") == 30
    assert page.evaluate("scrollY") == bottom > 0


def test_direction_follows_the_words_and_not_the_first_letter(page):
    persian, english = "React یک کتابخانه برای ساخت رابط است", "سلام is how people greet each other"
    blocks = "p, h2, ul, ol, blockquote, table"
    assert_shown(page, lambda reply: reply.locator(blocks).evaluate_all(DIRECTIONS), {
        f"{persian}\n\n{english}\n\n# Visual Studio Code چیست؟": "rtl ltr rtl",
        f"- {persian}\n- Vue": "rtl rtl rtl",
        f"1. {persian}\n2. This one is in English\n3. {persian}": "rtl rtl ltr rtl",
        f"- One item in English\n- and one more item in English\n- {persian}": "ltr ltr ltr rtl",
        f"> {persian}\n\n> Python היא שפת תכנות": "rtl rtl rtl rtl",
        f"| API | توضیح |\n|-|-|\n| fetch | {persian} |": "rtl",
        "npm را `npm install left pad now` https://a.org/b/c/d اجرا کنید": "rtl",
    })  # fmt: skip


def test_each_line_of_a_visitors_message_has_its_own_direction(page):
    message = "Python را چطور نصب کنم؟\n\npip install x\n42\nخطا می‌دهد"
    page.evaluate("text => showPlainText(reply, text)", message)
    assert page.locator("#reply").text_content() == message
    assert page.locator("#reply, #reply *").evaluate_all(DIRECTIONS) == "rtl rtl ltr rtl"
