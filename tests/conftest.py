import contextlib
import dataclasses
import os

import pytest
from django.conf import settings as django_settings
from hypothesis import settings as hypothesis_settings

from tests.gateway.harness import run_gateway
from tests.support.services import Postgres, Redis
from tests.support.site import Site, provider_settings

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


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


def _database():
    shared = django_settings.TEST_POSTGRES
    return {"DATABASE_URL": shared.new_database()} if shared else {}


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


@pytest.fixture
def new_site(tmp_path):
    """Starts a site of the test's own. Sites from one test share their data unless told otherwise."""
    with contextlib.ExitStack() as stack:
        database = _database()
        yield lambda **settings: stack.enter_context(Site(tmp_path, **database | settings))
