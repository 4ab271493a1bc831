"""Renders text in the harness page, and reads the result."""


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
