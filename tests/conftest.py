import contextlib
import dataclasses
import functools
import gc
import os

import pytest
from django.conf import settings as django_settings
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.gateway.harness import run_gateway, wait_until
from tests.support.constants import QUICK_HASHES, constants_for
from tests.support.services import Postgres, Redis
from tests.support.site import Site, migrated_database, provider_settings

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
hypothesis_settings.load_profile("seeded")
Site.constants = QUICK_HASHES

DATABASE_FIXTURES = {"db", "transactional_db", "django_db_setup"}
SITE_FIXTURES = {"shared_site", "new_site"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow, as CI does")


def pytest_report_header(config):
    return [] if config.getoption("slow") else "left out: the tests marked slow, which --slow adds"


def pytest_xdist_auto_num_workers():
    """Most tests wait for other processes more than they compute."""
    return min(2 * os.cpu_count() + 1, 12)


def pytest_sessionstart():
    """A worker holds every test and library, which frequent collections would walk again and again."""
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(config, items):
    def is_wanted(test):
        if test.get_closest_marker("slow") and not config.getoption("slow"):
            return False
        return not django_settings.TEST_POSTGRES or _uses_the_chosen_database(test)

    config.hook.pytest_deselected(items=[test for test in items if not is_wanted(test)])
    items[:] = filter(is_wanted, items)


def _uses_the_chosen_database(test):
    fixtures = set(test.fixturenames)
    is_marked = test.get_closest_marker("django_db") or test.get_closest_marker("both_databases")
    # A module imports `_database` for a site of its own. Sites beside `postgres` were there the first time.
    has_site = fixtures & SITE_FIXTURES or hasattr(test.module, "_database")
    return is_marked or fixtures & DATABASE_FIXTURES or (has_site and "postgres" not in fixtures)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs every program and model, so there only a test of outside files may skip."""
    report = yield
    if report.skipped and os.environ.get("TEST_EVERYTHING") and "../shared" not in str(report.longrepr):
        report.outcome, report.longrepr = (
            "failed",
            f"skipped although TEST_EVERYTHING is set: {report.longrepr}",
        )
    return report


@pytest.fixture(autouse=True)
def _site_constants(request):
    """Sites that are shared between tests start before this, so no test's marks reach them."""
    Site.constants = constants_for(request.node)
    yield
    Site.constants = QUICK_HASHES


@pytest.fixture
def configure(settings):
    """Changes the operator's settings for this process: `configure(daily_budget=...)`."""

    def change(**values):
        settings.CHATSITE = dataclasses.replace(settings.CHATSITE, **values)

    return change


@pytest.fixture(scope="session")
def postgres():
    with (
        contextlib.nullcontext(shared) if (shared := django_settings.TEST_POSTGRES) else Postgres() as server
    ):
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def shared_gateway():
    with run_gateway("xark") as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    """The demo gateway in the xark dialect, with an empty bill."""
    shared_gateway.reset()
    return shared_gateway


def _database(is_empty=False):
    if not (shared := django_settings.TEST_POSTGRES):
        return {}
    return {"DATABASE_URL": shared.new_database() if is_empty else migrated_database(shared)}


@pytest.fixture(scope="session")
def shared_site(tmp_path_factory, shared_gateway):
    with Site(tmp_path_factory.mktemp("site"), **_database(), **provider_settings(shared_gateway)) as site:
        yield site


@pytest.fixture
def site(shared_site, gateway):
    """A running site on `gateway`, shared between tests: chat on it, but leave its settings alone."""
    already_logged = len(shared_site.log())
    yield shared_site
    assert "Traceback" not in shared_site.log()[already_logged:]


@pytest.fixture(autouse=True)
def _no_late_calls(request):
    """A message sent as a test ends must reach the shared gateway before the next test's bill begins.

    Being automatic, this ends after the test's pages have closed.
    """
    if not {"shared_site", "gateway"} <= set(request.fixturenames):
        yield
        return
    site, gateway = request.getfixturevalue("shared_site"), request.getfixturevalue("gateway")
    (earlier,) = site.sql("SELECT COALESCE(MAX(id), 0) AS id FROM ledger_charge")
    yield
    running = f"SELECT id FROM ledger_charge WHERE status = 'streaming' AND id > {earlier['id']}"
    wait_until(lambda: len(site.sql(running)) <= sum(call["running"] for call in gateway.calls()))


@pytest.fixture
def new_site(tmp_path):
    """Starts a site of the test's own. Sites from one test share their data unless told otherwise."""
    database = functools.cache(_database)

    def start(first_run=False, **settings):
        chosen = {} if "DATABASE_URL" in settings else database(first_run)
        return stack.enter_context(Site(tmp_path, first_run=first_run, **chosen | settings))

    with contextlib.ExitStack() as stack:
        yield start
