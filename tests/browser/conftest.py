import pytest

from tests.browser.chromium import launch_chromium, record_faults


@pytest.fixture(scope="package")
def browser():
    """One Chromium for this package only.

    Playwright keeps an event loop running in the main thread, which would break later asyncio tests.
    Django takes that loop for async code, so its guard is off meanwhile.
    """
    with pytest.MonkeyPatch.context() as patch, launch_chromium() as chromium:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield chromium


@pytest.fixture
def page_faults():
    """Uncaught errors, CSP violations and requests to other hosts. Any left at the end fail the test."""
    faults = []
    yield faults
    assert not faults, "\n".join(faults)


@pytest.fixture
def new_page(browser, page_faults):
    """Open a page as a new visitor. `page.context.new_page()` opens another tab of the same one."""
    contexts = []

    def open_page(**context_options):
        context = browser.new_context(**{"locale": "en-US", **context_options})
        contexts.append(context)
        record_faults(context, page_faults)
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()
