"""Chromium for the browser tests and benchmarks, and the checks that every page must pass."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

AXE = Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"
# The headless shell is the same engine with no windows around it, and opens a page for half the CPU.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
LOOPBACK = ("127.0.0.1", "localhost")
# A page that asks for another host fails its test, and the request goes nowhere.
RESOLVE_ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND" + "".join(f", EXCLUDE {h}" for h in LOOPBACK)
REPORT_CSP_VIOLATIONS = """
addEventListener("securitypolicyviolation", (event) => reportPageFault(
  `CSP violation: ${event.violatedDirective} blocked ${event.blockedURI} at ${event.sourceFile}`));
"""


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        on_path = next(filter(None, map(shutil.which, PROGRAMS)), None)
        executable = on_path or playwright.chromium.executable_path
        if not Path(executable).exists():
            pytest.skip("No Chromium: put one on PATH, or run `uv run playwright install chromium`")
        with playwright.chromium.launch(executable_path=executable, args=[RESOLVE_ONLY_LOOPBACK]) as browser:
            yield browser


def record_faults(context, faults):
    """Append to `faults` each uncaught error, CSP violation and request to another host."""

    def check_host(url):
        parts = urlsplit(url)
        if parts.scheme in {"http", "https", "ws", "wss"} and parts.hostname not in LOOPBACK:
            faults.append(f"Request to another host: {url}")

    context.on("weberror", lambda event: faults.append(f"Uncaught: {event.error.stack or event.error}"))
    context.on("request", lambda request: check_host(request.url))
    context.on("page", lambda page: page.on("websocket", lambda socket: check_host(socket.url)))
    context.expose_function("reportPageFault", lambda fault: faults.append(fault))
    context.add_init_script(REPORT_CSP_VIOLATIONS)


def assert_accessible(page):
    """Fail on any axe-core violation. Axe goes in through the debugger, so the page's CSP stays on."""
    page.evaluate(f"() => {{ if (!window.axe) {{ {AXE.read_text('utf-8')} }} }}")
    options = {"preload": False, "resultTypes": ["violations"]}
    violations = page.evaluate("async (options) => (await axe.run(options)).violations", options)
    found = [
        f"{violation['id']} at {node['target']}: {node['failureSummary']}"
        for violation in violations
        for node in violation["nodes"]
    ]
    assert not found, "\n".join(found)
