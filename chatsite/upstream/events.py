"""What every protocol's stream is turned into."""

from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Any

from .sources import Citations
from .values import as_name, first_count

USD = "USD"
_ORDINARY_TIERS = ("auto", "default", "standard", "on_demand")
_SEARCH_COUNTS = (
    "server_tool_use.web_search_requests",
    "server_tool_use_details.web_search_requests",
    "prompt_tokens_details.web_search_requests",
    "tool_calls_details.search_web.invocation",
    "num_search_queries",
)


@dataclass(slots=True)
class Text:
    """More of the answer. Always storable: no NUL and no lone surrogate."""

    text: str


@dataclass(slots=True)
class Reasoning:
    """More of the model's reasoning, as clean as `Text`."""

    text: str


@dataclass(slots=True)
class Retracted:
    """All the `Text` so far has turned out to be reasoning, and comes again as that."""


@dataclass(slots=True)
class Identified:
    """The provider's id for this generation. Sent once, as soon as it is known."""

    generation_id: str


@dataclass(slots=True)
class Waiting:
    """An unbilled request was refused and will be sent again after this long."""

    seconds: float
    cause: "Cause"


Event = Text | Reasoning | Retracted | Identified | Waiting


class Cause(StrEnum):
    OUT_OF_CREDIT = "out_of_credit"
    RATE_LIMITED = "rate_limited"
    BAD_KEY = "bad_key"
    UNKNOWN_MODEL = "unknown_model"
    CONTEXT_TOO_LONG = "context_too_long"
    CONTENT_FILTER = "content_filter"
    TIMEOUT = "timeout"
    CUT_OFF = "cut_off"
    NOT_EVENT_STREAM = "not_event_stream"
    UNREACHABLE = "unreachable"
    TOO_LARGE = "too_large"
    PROVIDER_ERROR = "provider_error"


@dataclass(frozen=True, slots=True)
class Failure:
    cause: Cause
    detail: str
    """The provider's own words for the operator: bounded, storable and free of the API key."""
    context_window: int | None = None
    """The model's window in tokens, if a CONTEXT_TOO_LONG error named it."""
    output_limit: int | None = None
    """The highest output cap that the key may ask for, if that is what was too long."""


class UpstreamError(Exception):
    def __init__(self, failure: Failure, status: int | None = None) -> None:
        super().__init__(failure.detail)
        self.failure = failure
        self.status = status
        """The HTTP status, if the provider answered with an error."""


class UnknownShape(UpstreamError):
    """The provider answered with JSON that we cannot make sense of."""

    def __init__(self, detail: str) -> None:
        super().__init__(Failure(Cause.PROVIDER_ERROR, detail))


@dataclass(frozen=True, slots=True)
class Usage:
    """A provider's account of one call. What it did not say is None, never zero."""

    input_tokens: int | None = None
    """All of the prompt, cached tokens included."""
    output_tokens: int | None = None
    """The billable count, reasoning included."""
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: Decimal | None = None
    """Finite and not negative, read from the JSON text without passing through a float."""
    unit: str = USD
    cost_is_estimate: bool = False
    """The provider itself calls `cost` an estimate."""
    raw: dict[str, Any] = field(default_factory=dict)
    """The block as received, bounded and storable as JSON, with fractions as their exact strings."""

    @property
    def service_tier(self) -> str:
        """Empty for the ordinary one."""
        name = as_name(self.raw.get("service_tier")).lower()
        return "" if name in _ORDINARY_TIERS else name

    @property
    def searches(self) -> int | None:
        return first_count(self.raw, *_SEARCH_COUNTS)


class Ending(StrEnum):
    COMPLETE = "complete"
    TRUNCATED = "truncated"
    FAILED = "failed"


@dataclass(slots=True)
class Outcome:
    """All that is known of a call so far. True at every instant, so it can be read after a cancel."""

    may_be_billed: bool = False
    """False while no request has been written, and again after a refusal that costs nothing."""
    failed_before_output: bool = False
    """A 500 in the provider's own words: it gave up, unlike a proxy that only lost sight of the call."""
    generation_id: str = ""
    resolved_model: str = ""
    deltas: int = 0
    """How many pieces the answer and the reasoning came in."""
    usage: Usage | None = None
    usage_is_final: bool = False
    """The usage came on or after the finish; otherwise it is only a lower bound."""
    ending: Ending | None = None
    """None until the stream has ended by itself."""
    failure: Failure | None = None
    refused: bool = False
    """The model declined; its refusal was delivered as `Text`."""
    filtered: bool = False
    """A content filter ended the reply."""
    called_tool: bool = False
    """The model asked for a tool, although it was offered none."""
    unknown_reason: str | None = None
    """A finish reason that we do not know. Empty if it is not fit to be shown."""
    citations: Citations = field(default_factory=Citations, compare=False)
