"""Which refusals cost nothing, and how long to wait before trying again."""

import random
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from .events import Cause
from .profiles import Profile
from .values import as_amount

MOST_RETRIES = 2
LONGEST_WAIT_SECONDS = 60
FIRST_WAIT_SECONDS = 0.5

TURNED_AWAY = (
    Cause.OUT_OF_CREDIT,
    Cause.RATE_LIMITED,
    Cause.BAD_KEY,
    Cause.UNKNOWN_MODEL,
    Cause.CONTEXT_TOO_LONG,
)
"""Causes for which a provider declines a request before running it."""

_BUSY = (429, 503, 529)
_GAVE_UP_WAITING = (408, 499)


def may_have_run(status: int) -> bool:
    return status in _GAVE_UP_WAITING or (status >= 500 and status not in (*_BUSY, 501))


def is_billable(status: int, cause: Cause, profile: Profile) -> bool:
    if cause is Cause.CONTENT_FILTER and profile.bills_filtered_prompts:
        return True
    return may_have_run(status) and cause is not Cause.OUT_OF_CREDIT


def is_passing(status: int | None, cause: Cause) -> bool:
    """Whether the same request might succeed in a moment."""
    return cause in (Cause.RATE_LIMITED, Cause.UNREACHABLE) or (
        status in _BUSY and cause is Cause.PROVIDER_ERROR
    )


def wait_before_retry(retries_made: int, headers: Mapping[str, str]) -> float:
    asked = _retry_after(headers)
    if asked is not None:
        return asked
    return FIRST_WAIT_SECONDS * 2.0**retries_made * random.uniform(1, 1.25)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := as_amount(headers.get("retry-after-ms"))) is not None:
        return float(milliseconds) / 1000
    value = headers.get("retry-after", "")
    if (seconds := as_amount(value)) is not None:
        return float(seconds)
    try:
        moment = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
