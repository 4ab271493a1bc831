"""What streaming a reply costs Chromium's main thread: `uv run python -m tests.bench.rendering`.

The figures come from a browser trace, so they include style, layout and paint. They are the thread's CPU
time, which other programs on the machine disturb less than the clock.
"""

import argparse
import json

from tests.browser.chromium import launch_chromium
from tests.browser.harness import SAMPLE, serve_harness

CHARACTERS_PER_TOKEN = 4
CODE = '''def total(rows: list[dict], rate: float = 0.06) -> str:
    """Add up what is owed."""
    owed = sum(row["amount"] * (1 + rate) for row in rows if row["open"])  # before fees
    return f"{owed:.2f} USD"

'''
# Each answer is an opening, then a part that repeats.
ANSWERS = {
    "mixed": ("", SAMPLE),
    "code": ("```python\n", CODE),
    "list": ("", "- An item with **bold** text, some `code` and a few more words\n"),
    "table": ("| Name | Rate | Notes |\n|---|--:|---|\n", "| North | 6.0% | No fee for paying **early** |\n"),
    "paragraph": ("", "One sentence follows another, *without* a break, for a long time. "),
}


def answer_tokens(name, count):
    opening, part = ANSWERS[name]
    size = count * CHARACTERS_PER_TOKEN
    text = (opening + part * (size // len(part) + 1))[:size]
    return [text[start : start + CHARACTERS_PER_TOKEN] for start in range(0, size, CHARACTERS_PER_TOKEN)]


def main_thread_tasks(trace):
    """The CPU milliseconds of each task on the page's main thread."""
    events = json.loads(trace)["traceEvents"]
    start = next(event for event in events if event["name"] == "stream starts")
    return [
        event.get("tdur", 0) / 1000
        for event in events
        if event["name"] == "RunTask"
        and (event["pid"], event["tid"]) == (start["pid"], start["tid"])
        and event["ts"] > start["ts"]
    ]


def measure_stream(browser, address, tokens, rate):
    """Stream into a cold page, so that loading the highlighter and KaTeX counts too."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(address)
        page.evaluate("json => { window.tokens = JSON.parse(json) }", json.dumps(tokens))
        browser.start_tracing(
            page=page, categories=["disabled-by-default-devtools.timeline", "blink.user_timing"]
        )
        page.evaluate("rate => { performance.mark('stream starts'); return streamPaced(tokens, rate) }", rate)
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        tasks = main_thread_tasks(browser.stop_tracing())
    return {"busy_s": round(sum(tasks) / 1000, 2), "longest_task_ms": round(max(tasks), 1)}


def measure(answers=("mixed", "code"), sizes=(4_000, 40_000), rate=200):
    """Return `{answer: {tokens: {"busy_s", "longest_task_ms"}}}`. Each stream takes tokens / rate seconds."""
    with serve_harness() as address, launch_chromium() as browser:
        return {
            name: {size: measure_stream(browser, address, answer_tokens(name, size), rate) for size in sizes}
            for name in answers
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", nargs="+", choices=ANSWERS, default=["mixed", "code"])
    parser.add_argument("--tokens", nargs="+", type=int, default=[4_000, 40_000])
    parser.add_argument("--rate", type=int, default=200, help="tokens per second")
    options = parser.parse_args()
    for name, by_size in measure(options.answers, options.tokens, options.rate).items():
        least = by_size[min(by_size)]["busy_s"]
        for size, figures in by_size.items():
            busy, longest = figures["busy_s"], figures["longest_task_ms"]
            print(
                f"{name:10}{size:7,} tokens: busy {busy} s ({busy / least:.1f}x), longest task {longest} ms"
            )


if __name__ == "__main__":
    main()
