"""Other values for the constants of a test's site, written `{"module:NAME": value}`."""

import json
import os
from pathlib import Path

QUICK_HASHES = {"django.contrib.auth.hashers:PBKDF2PasswordHasher.iterations": 1}

# Only on request, since a busy machine could make a healthy worker or socket look dead.
BY_MARK = {
    "quick_heartbeat": {"chatsite.metering.heartbeat:BEAT_SECONDS": 0.4},
    "quick_pings": {"chatsite.server.limits:PING_SECONDS": 1.5},
}


def constants_for(test):
    named = [constants for mark, constants in BY_MARK.items() if test.get_closest_marker(mark)]
    spelt_out = [mark.args[0] for mark in test.iter_markers("constants")]
    return {name: value for each in (QUICK_HASHES, *named, *spelt_out) for name, value in each.items()}


def variables_for(constants):
    """The environment in which a Python process, and each that it starts, has these constants."""
    startup = Path(__file__).with_name("startup")
    return {"PYTHONPATH": os.fspath(startup), "TEST_CONSTANTS": json.dumps(constants)} if constants else {}
