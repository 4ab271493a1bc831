"""Expects how many output tokens a call is billed for, from its model's latest replies."""

from collections.abc import Iterable
from math import inf
from statistics import fmean
from typing import NamedTuple

from chatsite.ledger.models import FINISHED, Charge, Interruption, Status

# For a model that has finished no reply yet.
USUAL_TOKENS = 400
USUAL_TOKENS_PER_SECOND = 50
_LATEST_CHARGES = 300
_SHORTEST_TIMED_MS = 50
# How long a reply must have been writing for its own pace to weigh as much as the model's.
_OWN_PACE_SECONDS = 0.005
# A crash comes, on average, half way between two checkpoints.
_UNSAVED_SECONDS = 0.5


class PastReply(NamedTuple):
    status: str
    has_final_usage: bool
    output_tokens: int
    delivered_tokens: int
    reasoning_tokens: int | None = None
    first_token_ms: int | None = None
    duration_ms: int | None = None

    @property
    def is_finished(self) -> bool:
        return self.has_final_usage and self.status in FINISHED

    @property
    def length(self) -> int:
        """Without final usage, `output_tokens` is one of this module's own estimates."""
        return self.output_tokens if self.has_final_usage else self.delivered_tokens

    @property
    def silent_ms(self) -> int:
        return (self.duration_ms or 0) if self.first_token_ms is None else self.first_token_ms

    @property
    def writing_ms(self) -> int:
        return (self.duration_ms or 0) - self.silent_ms


class Writing(NamedTuple):
    """What arrived after a call's first text, and in how long."""

    tokens: int = 0
    seconds: float = 0.0
    has_stalled: bool = False


NO_WRITING = Writing()


def past_replies(model_id: int) -> list[PastReply]:
    # Filtering in SQL could read a model's whole history in search of a reply that qualifies.
    latest = Charge.objects.filter(model=model_id).order_by("-id")[:_LATEST_CHARGES]
    return list(map(PastReply._make, latest.values_list(*PastReply._fields)))


def whole_reply(past: list[PastReply], seen: int, most: int) -> int:
    """The mean of the finished replies that got as far as this one, each within its limit."""
    longest = max([seen, *(each.length for each in past)])
    lengths = [(each.length, each.status not in FINISHED) for each in past]
    return round(_mean_from(seen, most, lengths, beyond_all=max(USUAL_TOKENS, 2 * longest)))


def until_cancelled(past: list[PastReply], charge: Charge, seen: int, writing: Writing, lag: float) -> int:
    """What was seen, hidden reasoning, and what the model writes in `lag` seconds unless it ends first."""
    finished = [each for each in past if each.is_finished]
    unsaved = _UNSAVED_SECONDS if charge.cause == Interruption.CRASH and charge.duration_ms is None else 0
    # A checkpoint saves text, but no timing.
    if charge.first_token_ms is None and not (unsaved and charge.delivered_tokens):
        return max(seen, _before_any_text(finished, (charge.duration_ms or 0) / 1000, unsaved + lag))
    seen = max(seen, charge.delivered_tokens + _usual_hidden_reasoning(finished))
    if writing.has_stalled:
        return seen
    pace = _pace(finished, writing)
    written_for = charge.delivered_tokens / max(pace, 1) if unsaved else writing.seconds
    return seen + round(pace * _time_left(past, written_for, unsaved + lag))


def _time_left(past: list[PastReply], written_for: float, most: float) -> float:
    """How many more seconds a reply is expected to write for, if it is given `most`."""
    spans = [(each.writing_ms / 1000, each.status != Status.COMPLETE) for each in past if each.writing_ms]
    # This one may outlast them all, which matters while they are few.
    end = _mean_from(written_for, written_for + most, [*spans, (inf, True)], beyond_all=inf)
    return end - written_for


def _mean_from(least: float, most: float, ends: Iterable[tuple[float, bool]], *, beyond_all: float) -> float:
    """The mean end, within `most`, of the replies that reached `least`. Each says whether it was cut short.

    Long replies are the ones that get stopped, so a plain mean would be too short. Each reply that was cut
    short passes its weight on to the longer ones, as in Kaplan and Meier's estimator, or to `beyond_all`.
    """
    others = sorted(each for each in ends if each[0] >= least)
    mean, weight_left = 0.0, 1.0
    for rank, (end, was_cut) in enumerate(others):
        if not was_cut:
            weight = weight_left / (len(others) - rank)
            mean, weight_left = mean + weight * min(end, most), weight_left - weight
    return mean + weight_left * min(beyond_all, most)


def _before_any_text(finished: list[PastReply], waited: float, lag: float) -> int:
    """The mean of what the replies that were silent for longer would have been billed, if stopped then."""
    slower = [each for each in finished if each.silent_ms > 1000 * waited]
    if slower:
        return round(fmean(_written_by(each, 1000 * (waited + lag)) for each in slower))
    return _usual_hidden_reasoning(finished)


def _written_by(reply: PastReply, ms: float) -> float:
    wait, hidden = reply.silent_ms, _hidden_reasoning(reply)
    if ms < wait:
        return hidden * ms / wait
    return hidden + reply.delivered_tokens * min(1, (ms - wait) / max(1, reply.writing_ms))


def _pace(finished: list[PastReply], writing: Writing) -> float:
    timed = [each for each in finished if each.writing_ms >= _SHORTEST_TIMED_MS]
    paces = [1000 * each.delivered_tokens / each.writing_ms for each in timed]
    usual = fmean(paces) if paces else USUAL_TOKENS_PER_SECOND
    pace = (writing.tokens + usual * _OWN_PACE_SECONDS) / (writing.seconds + _OWN_PACE_SECONDS)
    if 1000 * writing.seconds >= _SHORTEST_TIMED_MS:
        return pace
    # A burst may be a buffer emptying, so it is believed only up to a pace that two replies have kept up.
    return min(pace, max([USUAL_TOKENS_PER_SECOND, *sorted(paces)[:-1]]))


def _usual_hidden_reasoning(finished: list[PastReply]) -> int:
    return round(fmean(map(_hidden_reasoning, finished))) if finished else 0


def _hidden_reasoning(reply: PastReply) -> int:
    """It comes before the first text."""
    return min(reply.reasoning_tokens or 0, max(0, reply.output_tokens - reply.delivered_tokens))
