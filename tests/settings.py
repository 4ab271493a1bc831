"""The site's settings, cut off from the developer's own environment, `.env` and data."""

import atexit
import contextlib
import os
import tempfile

from tests.support.services import Postgres
from tests.support.site import clean_environment

_cleanup = contextlib.ExitStack()
atexit.register(_cleanup.close)
_folder = _cleanup.enter_context(tempfile.TemporaryDirectory(prefix="chatsite-test-"))

for _name in os.environ.keys() - clean_environment().keys() - {"DJANGO_SETTINGS_MODULE"}:
    del os.environ[_name]
os.environ |= {"CHATSITE_DATA_DIR": _folder, "CHATSITE_TIME_ZONE": "UTC"}

TEST_POSTGRES = None
if os.environ.get("TEST_DATABASE") == "postgresql":
    TEST_POSTGRES = _cleanup.enter_context(Postgres())
    os.environ["DATABASE_URL"] = TEST_POSTGRES.url()

with contextlib.chdir(_folder):
    from chatsite.settings import *  # noqa: F403
    from chatsite.settings import ALLOWED_HOSTS, DATABASES

if not TEST_POSTGRES:
    # A file, since threads cannot wait for each other's locks on a database in memory.
    DATABASES["default"]["TEST"] = {"NAME": f"{_folder}/test.sqlite3"}
ALLOWED_HOSTS = [*ALLOWED_HOSTS, "testserver"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
