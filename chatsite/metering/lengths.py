"""Expects how many output tokens a call is billed for, from its model's latest finished replies."""

from statistics import fmean
from typing import NamedTuple

from chatsite.ledger.models import Charge, Status

# For a model that has finished no reply yet.
USUAL_TOKENS = 400
USUAL_TOKENS_PER_SECOND = 50
_LATEST_CHARGES = 300
_SHORTEST_TIMED_MS = 50
# How long a reply must have been writing for its own pace to weigh as much as the model's.
_OWN_PACE_SECONDS = 0.005


class FinishedReply(NamedTuple):
    output_tokens: int
    delivered_tokens: int
    reasoning_tokens: int | None
    first_token_ms: int | None
    duration_ms: int | None


class Writing(NamedTuple):
    """What arrived after a call's first text, and in how long."""

    tokens: int = 0
    seconds: float = 0.0
    has_stalled: bool = False


NO_WRITING = Writing()


def finished_replies(model_id: int) -> list[FinishedReply]:
    # Filtering in SQL could read a model's whole history in search of a reply that qualifies.
    latest = Charge.objects.filter(model=model_id).order_by("-id")[:_LATEST_CHARGES]
    return [
        FinishedReply(*figures)
        for status, is_final, *figures in latest.values_list(
            "status", "has_final_usage", *FinishedReply._fields
        )
        if is_final and status in (Status.COMPLETE, Status.TRUNCATED)
    ]


def whole_reply(finished: list[FinishedReply], seen: int, most: int) -> int:
    """The mean of the replies that got as far as this one, each within its limit."""
    lengths = [each.output_tokens for each in finished if each.output_tokens >= seen]
    return round(fmean(min(length, most) for length in lengths or [max(USUAL_TOKENS, 2 * seen)]))


def until_cancelled(
    finished: list[FinishedReply], charge: Charge, seen: int, writing: Writing, lag: float
) -> int:
    """What was seen, hidden reasoning, and what the model writes in `lag` seconds unless it ends first."""
    seen = max(seen, charge.delivered_tokens + _hidden_reasoning(finished, charge))
    if charge.first_token_ms is None or writing.has_stalled:
        return seen
    usual = _usual_pace(finished) * _OWN_PACE_SECONDS
    reach = seen + round(lag * (writing.tokens + usual) / (writing.seconds + _OWN_PACE_SECONDS))
    is_longest = all(each.output_tokens < seen for each in finished)
    return reach if is_longest else whole_reply(finished, seen, reach)


def _usual_pace(finished: list[FinishedReply]) -> float:
    spans = [
        (each.delivered_tokens, (each.duration_ms or 0) - (each.first_token_ms or 0)) for each in finished
    ]
    paces = [1000 * tokens / span for tokens, span in spans if span >= _SHORTEST_TIMED_MS]
    return fmean(paces) if paces else USUAL_TOKENS_PER_SECOND


def _hidden_reasoning(finished: list[FinishedReply], charge: Charge) -> int:
    """It comes before the first text, so a call that is stopped earlier has had a part of it."""
    if not any(each.reasoning_tokens for each in finished):
        return 0
    unseen = fmean(
        min(each.reasoning_tokens or 0, max(0, each.output_tokens - each.delivered_tokens))
        for each in finished
    )
    if charge.first_token_ms is not None:
        return round(unseen)
    usual_wait = fmean(each.first_token_ms or each.duration_ms or 1 for each in finished)
    return round(unseen * min(1, (charge.duration_ms or 0) / usual_wait))
