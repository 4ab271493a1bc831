"""The ways in which a call can be told to go wrong."""

import re
from dataclasses import dataclass

from chatsite.gateway.dialects import Dialect
from chatsite.gateway.errors import ApiError, invalid

STREAM_FAULTS = ("cut", "end", "done", "error", "credit", "garbage", "gap", "hang", "nousage")
REFUSALS = ("html", "context")
DEFAULT_POSITION = 3
SYNTAX = r"(?P<kind>[a-z0-9]{1,20})(?:[ @](?P<after>[0-9]{1,9})\b)?"
STATUS_CODES = {
    401: "invalid_api_key",
    402: "insufficient_credits",
    403: "insufficient_user_quota",
    404: "model_not_found",
    429: "rate_limit_exceeded",
}


@dataclass(frozen=True)
class Fault:
    kind: str
    # Tokens generated before it strikes. None: the request is refused, and nothing is billed.
    after: int | None

    @classmethod
    def parse(cls, text: str) -> "Fault":
        match = re.fullmatch(SYNTAX, text.strip().lower())
        kind, after = match.groups() if match else ("", None)
        if kind in REFUSALS or re.fullmatch("[45][0-9][0-9]", kind) or (kind == "credit" and after is None):
            return cls(kind, None)
        if kind in STREAM_FAULTS:
            return cls(kind, int(after or DEFAULT_POSITION))
        kinds = ", ".join(STREAM_FAULTS + REFUSALS)
        raise invalid("fault", f"must be an HTTP status from 400 to 599 or one of: {kinds}")

    def refusal(self, dialect: Dialect, retry_after: int) -> ApiError:
        if self.kind == "credit":
            return dialect.out_of_credit()
        if self.kind == "context":
            return ApiError(
                400, "context_length_exceeded", "This model's maximum context length is exceeded."
            )
        status = int(self.kind)
        return ApiError(
            status,
            STATUS_CODES.get(status, "scripted_fault"),
            f"A scripted fault: HTTP {status}.",
            retry_after=retry_after if status in (429, 503) else None,
        )
