"""Turns an error in any shape or language into a cause and the provider's own words."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from .events import Cause, Failure
from .text import storable
from .values import as_count, as_object, as_objects, dig, first_count, parse_or_none

LONGEST_DETAIL = 1000
# Longer than any key, so that a key is removed whole before the detail is cut to size.
_LONGEST_READ = 16_000
_SHORTEST_SECRET = 6

# Each cause, with the codes that name it and the phrases that give it away. Codes are trusted first.
_SIGNS = {
    Cause.OUT_OF_CREDIT: (
        r"insufficient_(user_|token_)?(quota|credits?|balance|funds)|budget_exceeded|billing_\w+|arrearage"
        r"|pre_consume_token_quota_failed|payment_required|exceeded_current_quota_error"
        r"|\w*spend_limit_(reached|exceeded)",
        r"insufficient[ _](\w+[ _])?(quota|credit|balance|funds)|credit balance is too low|out of credit"
        r"|budget has been exceeded|(used all|run out of) (available )?credits|spend(ing)? (limit|cap)"
        r"|API usage limits|(key|budget|credit) limit (exceeded|reached)"
        r"|credits? (are|is) (depleted|exhausted)"
        r"|(daily|weekly|monthly|lifetime|workspace) budget.{0,40}exceeded"
        r"|(额度|余额|配额|积分)(不足|已?用[尽完]|已?耗尽)|欠费",
    ),
    Cause.CONTEXT_TOO_LONG: (
        r"context_length_exceeded|exceed_context_size_error|context_window_exceeded",
        r"maximum (context|prompt) length|exceeds? (the )?(\w+ )?context|prompt is too long|input is too long"
        r"|context (length|window|size).{0,20}exceeded|input token count.{0,40}exceeds"
        r"|longer than the maximum model length|上下文(长度)?.{0,8}(超|过长)",
    ),
    Cause.CONTENT_FILTER: (
        r"content_filter|content_policy_violation|data_inspection_failed|sensitive_words_detected"
        r"|refusal|prohibited_content|guardrail_(blocked|violation|intervened)",
        r"content management policy|content exists risk|requires moderation|input was flagged|敏感"
        r"|content filter(ing)? policy|request blocked(:| by)|prompt injection|prohibited_content"
        r"|(blocked|violated).{0,40}(guardrail|safety|content filter)|guardrail.{0,40}(block|violat)",
    ),
    Cause.BAD_KEY: (
        r"invalid_api_key|authentication(_error)?|api_key_invalid|unauthenticated|invalid_authentication",
        r"(invalid|incorrect|valid) api[ _-]?key|api key (is )?(not valid|invalid|expired)"
        r"|无效的令牌|令牌已过期",
    ),
    Cause.UNKNOWN_MODEL: (
        r"model_not_found|deploymentnotfound|invalid_model|unknown_model|model_decommissioned",
        r"\bmodel\b.{0,120}(not found|not exist)|(unknown|invalid|not a valid|no such) model"
        r"|^model: |no endpoints (found|available)|模型不存在|无可用渠道"
        # Perplexity's 403 for the models that it withdrew with its chat completions.
        r"|sonar.{0,200}(agent api|/v1/responses)",
    ),
    Cause.RATE_LIMITED: (
        r"rate_limit\w*|too_many_requests|resource_exhausted|overloaded_error|provider_overloaded",
        r"rate[ -]?limit|too many requests|请求过于频繁|负载已饱和",
    ),
}
_CODES = {cause: re.compile(codes) for cause, (codes, _) in _SIGNS.items()}
_PHRASES = {cause: re.compile(phrases, re.IGNORECASE) for cause, (_, phrases) in _SIGNS.items()}
_STATUSES = {
    401: Cause.BAD_KEY,
    402: Cause.OUT_OF_CREDIT,
    403: Cause.BAD_KEY,
    408: Cause.TIMEOUT,
    413: Cause.CONTEXT_TOO_LONG,
    429: Cause.RATE_LIMITED,
    504: Cause.TIMEOUT,
    524: Cause.TIMEOUT,
    529: Cause.RATE_LIMITED,
}
_WINDOW = re.compile(
    r"(?:(?:context|prompt|model) (?:length|size|window)(?: is only| is| of)?|tokens allowed|tokens >)"
    r" \(?(\d[\d,]{2,10})|(\d{3,9}) maximum context",
    re.IGNORECASE,
)
_PER_MINUTE = re.compile(r"tokens per min|\b[IO]?TPM\b", re.IGNORECASE)
_OUTPUT_PER_MINUTE = re.compile(r"output tokens per min|\bOTPM\b", re.IGNORECASE)
_LIMIT, _REQUESTED = (
    re.compile(rf"\b{word}:? (\d[\d,]{{0,12}})", re.IGNORECASE) for word in ("limit", "requested")
)
_CODE_PATHS = ("code", "type", "status", "metadata.error_type", "error_type", "details.error_code")
_WORD_KEYS = ("error", "message", "msg", "detail", "metadata", "raw", "param", "loc")


def failure_from_body(body: bytes, status: int | None = None) -> Failure:
    # An error status may come with its body dressed as an event.
    parsed = parse_or_none(re.sub(rb"\A(event:.*\n)?data:(.*)(?s:.*)", rb"\2", body))
    if isinstance(parsed, dict | list | str):
        return failure_from(parsed, status)
    text = body[:_LONGEST_READ].decode(errors="replace")
    title = re.search(r"<title>([^<]+)", text, re.IGNORECASE)
    return failure_from(title[1] if title else text, status)


def failure_from(error: Any, status: int | None = None) -> Failure:
    """Pass the result through `presentable` before it leaves this package."""
    outer = as_object(next(iter(as_objects(error)), error))
    inner = as_object(outer.get("error")) or outer
    codes = [code[:80] for path in _CODE_PATHS if type(code := dig(inner, path)) is str and code]
    words = " ".join(islice(_words(error), 20))[:_LONGEST_READ] or str(error)[:_LONGEST_READ]
    cause = _cause(codes, words, status or first_count(inner, "status_code", "code", "status"))
    if dig(inner, "metadata.error_type") == "token_limit_exceeded":
        cause = Cause.OUT_OF_CREDIT  # At OpenRouter this is a cap that follows from the credit left.
    elif cause is Cause.RATE_LIMITED:
        cause = _behind_rate_limit(words)
    labels = [f"HTTP {status}"] * bool(status) + codes[:1]
    detail = ": ".join(filter(None, [*labels, words.strip()]))
    if cause is not Cause.CONTEXT_TOO_LONG:
        return Failure(cause, detail)
    if _OUTPUT_PER_MINUTE.search(words):
        limit = _number_after(_LIMIT, words)
        is_over = 0 < limit < _number_after(_REQUESTED, words)
        return Failure(cause, detail, output_limit=limit) if is_over else Failure(Cause.RATE_LIMITED, detail)
    return Failure(cause, detail, _context_window(inner, words))


def is_error(frame: Any) -> bool:
    """Whether a JSON value that is not a normal chunk reports an error."""
    frame = as_object(frame)
    if (
        frame.get("error")
        or dig(frame, "x_groq.error")
        or "error" in (frame.get("object"), frame.get("type"))
    ):
        return True
    has_words = any(type(frame.get(key)) is str and frame[key] for key in ("message", "msg", "detail"))
    return has_words and not (frame.get("choices") or frame.get("usage") or frame.get("type") == "ping")


def presentable(failure: Failure, api_key: str) -> Failure:
    detail = storable(failure.detail)
    if len(api_key) >= _SHORTEST_SECRET:
        detail = detail.replace(api_key, "[key]")
    return replace(failure, detail=" ".join(detail.split())[:LONGEST_DETAIL])


def _words(value: Any, depth: int = 0) -> Iterator[str]:
    if type(value) is str:
        yield value[:_LONGEST_READ]
    elif depth < 6:
        children = value if type(value) is list else map(as_object(value).get, _WORD_KEYS)
        for child in filter(None, children):
            yield from _words(child, depth + 1)


def _cause(codes: list[str], words: str, status: int | None) -> Cause:
    for cause, pattern in _CODES.items():
        if any(pattern.fullmatch(code.lower()) for code in codes):
            return cause
    by_phrase = [Cause.OUT_OF_CREDIT] if status in (401, 402) else list(_PHRASES)
    by_status = _STATUSES.get(status or 0, Cause.PROVIDER_ERROR)
    return next((cause for cause in by_phrase if _PHRASES[cause].search(words)), by_status)


def _behind_rate_limit(words: str) -> Cause:
    """Two refusals that no wait will mend come with a rate limit's code."""
    limit, requested = _number_after(_LIMIT, words), _number_after(_REQUESTED, words)
    if _PER_MINUTE.search(words) and ("too large" in words.lower() or 0 < limit < requested):
        return Cause.CONTEXT_TOO_LONG
    return Cause.OUT_OF_CREDIT if _PHRASES[Cause.OUT_OF_CREDIT].search(words) else Cause.RATE_LIMITED


def _number_after(label: re.Pattern[str], words: str) -> int:
    found = label.search(words)
    return (as_count(found[1].replace(",", "")) or 0) if found else 0


def _context_window(error: dict[str, Any], words: str) -> int | None:
    if _PER_MINUTE.search(words):
        return _number_after(_LIMIT, words) or None
    named = _WINDOW.search(words)
    in_words = as_count((named[1] or named[2]).replace(",", "")) if named else None
    return first_count(error, "n_ctx") or in_words or None
