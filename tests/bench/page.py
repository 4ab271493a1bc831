"""The real page on a real server, in Chromium: `uv run python -m tests.bench.page`.

Times are medians by the page's own clock. Streaming is the main thread's CPU time from a browser trace.
"""

import json
import tempfile
from statistics import median

from tests.bench.rendering import main_thread_tasks
from tests.browser.chat_page import ChatPage
from tests.browser.chromium import launch_chromium
from tests.gateway.harness import run_gateway
from tests.support.site import Site, provider_settings

RUNS = 7
TOKENS_PER_SECOND = 200
ANSWER = (
    "A paragraph with **bold** text and `code`, as long as a model's usually are. " * 6
    + "\n\n- One item\n- Another\n\n```python\nprint(sum(range(10)))\n```\n\n"
) * 3
# Resolves with the time of the first frame painted after `selector` matches.
PAINTED = """window.painted = (selector) => new Promise((resolve) => {
  const check = () => {
    if (!document.querySelector(selector)) return requestAnimationFrame(check);
    setTimeout(() => resolve(performance.now()));
  };
  requestAnimationFrame(check);
});
window.ready = painted(location.pathname === "/" ? "#model-name:not(:empty)" : "[data-answer] p");"""
TIMED = """async ([action, selector]) => {
  const start = performance.now();
  const target = document.querySelector(action.click ?? "#search");
  if (action.click) target.click();
  else Object.assign(target, { value: action.type }).dispatchEvent(new Event("input"));
  return await painted(selector) - start;
}"""


def cold_load(browser, site):
    with browser.new_context() as context:
        context.add_init_script(PAINTED)
        page, finished = context.new_page(), []
        page.on("requestfinished", lambda request: finished.append(request))
        page.goto(site.url, wait_until="networkidle")
        sizes = [request.sizes() for request in finished]
        transferred = sum(size["responseHeadersSize"] + size["responseBodySize"] for size in sizes)
        return {"kilobytes": transferred / 1000, "requests": len(sizes), "ms": page.evaluate("ready")}


def long_chat(chat, site, messages):
    turns = f"[[(f'Question {{n}}', {ANSWER!r}) for n in range({messages // 2})]]"
    path = chat.store(site, turns)
    return {
        "load_ms": _load_ms(chat.page, site.url + path),
        "switch_ms": _action_ms(chat.page, site, {"click": f"#chats a[href='{path}']"}, "[data-answer] p"),
    }


def many_chats(chat, site, count):
    """Three turns each. Only the oldest has the rare word. A search includes its pause for typing."""
    turns = f"[(f'Chat {{n}}', {ANSWER[:1000]!r} + '长江' * (n == {count - 1}))] * 3"
    chat.store(site, f"[{turns} for n in range({count})]")
    return {
        "load_ms": _load_ms(chat.page, site.url),
        "common_word_ms": _action_ms(chat.page, site, {"type": "paragraph"}, "#chats mark"),
        "rare_word_ms": _action_ms(chat.page, site, {"type": "长江"}, "#chats mark"),
    }


def streamed_answer(chat, browser, directive, tokens):
    chat.box.fill(f"{directive} /tokens {tokens} /pace {TOKENS_PER_SECOND}")
    categories = ["disabled-by-default-devtools.timeline", "blink.user_timing"]
    browser.start_tracing(page=chat.page, categories=categories)
    # Waits in the page, since Playwright's own polling would run on the thread being measured.
    chat.page.evaluate("""() => new Promise((resolve) => {
      performance.mark("stream starts");
      document.querySelector("#send").click();
      const watched = { subtree: true, attributeFilter: ["data-reply-status"] };
      const check = ([{ target }]) => target.dataset.replyStatus === "streaming" || setTimeout(resolve, 200);
      new MutationObserver(check).observe(document, watched);
    })""")
    tasks = main_thread_tasks(browser.stop_tracing())
    chat.wait_for("complete")
    return {"main_thread_ms": sum(tasks), "longest_task_ms": max(tasks)}


def _load_ms(page, url):
    return median(page.goto(url) and page.evaluate("ready") for _ in range(RUNS))


def _action_ms(page, site, action, selector):
    def run():
        page.goto(site.url)
        page.evaluate("ready")
        return page.evaluate(TIMED, [action, selector])

    return median(run() for _ in range(RUNS))


def measure(streams=(400, 4000)):
    with (
        tempfile.TemporaryDirectory() as folder,
        run_gateway("xark") as gateway,
        Site(folder, **provider_settings(gateway), CHATSITE_MAX_OUTPUT_TOKENS=2 * max(streams)) as site,
        launch_chromium() as browser,
    ):

        def as_new_visitor(benchmark, *arguments):
            with browser.new_context() as context:
                context.add_init_script(PAINTED)
                return benchmark(ChatPage(context.new_page(), site.url), *arguments)

        loads = sorted((cold_load(browser, site) for _ in range(RUNS)), key=lambda load: load["ms"])
        figures = {"cold load": loads[RUNS // 2]}
        for directive in ("/markdown", "/code"):
            for tokens in streams:
                name = f"{tokens:,} tokens of {directive[1:]}"
                figures[name] = as_new_visitor(streamed_answer, browser, directive, tokens)
        figures["chat of 1,000 messages"] = as_new_visitor(long_chat, site, 1000)
        figures["visitor with 10,000 chats"] = as_new_visitor(many_chats, site, 10_000)
    return {name: {key: round(value) for key, value in group.items()} for name, group in figures.items()}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
