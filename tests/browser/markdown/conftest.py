import pytest

from tests.browser.harness import serve_harness


@pytest.fixture(scope="package")
def harness():
    with serve_harness() as address:
        yield address


@pytest.fixture
def page(page, harness):
    page.goto(harness)
    return page
