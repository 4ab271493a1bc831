"""Learns a model's tokens per counted thing from the usage that it reports. Writes nothing.

A Kalman filter suits this: a few replies correct the weights that they say something about, and a
thousand English ones do not erase what ten Chinese ones taught.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from math import ceil
from typing import Any, NamedTuple

from chatsite.ledger import tokens
from chatsite.ledger.tokens import dot

# The text's weights, then tokens per message, per prompt, and per reply (its end marker).
_START = (*tokens.WEIGHTS, tokens.TOKENS_PER_MESSAGE, tokens.HIDDEN_TOKENS, 0.0)
_TEXT = len(tokens.WEIGHTS)
_ASCII = len(tokens.ASCII_WEIGHTS)
_REPLY_NOISE = 0.04
# Higher, because a chat sends the same text again with every turn.
_PROMPT_NOISE = 0.08
_OUTLIER_VARIANCES = 9
_FORGETTING = 0.001
_SUSPICIOUS = 0.15
_WORTH_PUBLISHING = 0.02
_HIDDEN_STEP = 64
# Where tokenizers differ by more than the starting weight suggests: over code, and over Han.
_LEEWAY = dict.fromkeys(("capital", "digit", "symbol", "number", "line break"), 0.1) | {"Han": 0.7}
_FEWEST_TELLING_DELTAS = 20


class Sample(NamedTuple):
    """One reply that ran to its end, as the provider and we each counted it."""

    id: int
    prompt: tokens.Size
    messages: int
    delivered: tokens.Size
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    deltas: int = 0


def _starting_covariance(row: int, column: int) -> float:
    """Tokenizers differ a little over English and severalfold over other scripts, mostly in step."""
    if max(row, column) >= _TEXT:
        return (2, 300, 2)[row - _TEXT] ** 2 if row == column else 0
    if (row < _ASCII) != (column < _ASCII):
        return 0
    shared, own = (0.1, 0.25) if row < _ASCII else (0.7, 0.4)
    together = _START[row] * _START[column] * shared**2
    if row != column:
        return together
    return together + (own * _START[row]) ** 2 + _LEEWAY.get(tokens.NAMES[row], 0) ** 2


_COVARIANCE = [[_starting_covariance(i, j) for j in range(len(_START))] for i in range(len(_START))]
# Doubt creeps back, so that a change behind the model's name is followed. A hidden prompt starts as
# anything at all, but seldom moves.
_DRIFT = [
    [each * _FORGETTING ** (1 if i < _TEXT else 2) for each in row] for i, row in enumerate(_COVARIANCE)
]


@dataclass
class _Filter:
    mean: list[float] = field(default_factory=lambda: list(_START))
    covariance: list[list[float]] = field(default_factory=lambda: _COVARIANCE)
    suspicion: float = 0
    """The recent share of replies billed for far more than their text: reasoning that nobody mentions."""
    after: int = 0

    def learn(self, sample: Sample) -> None:
        self._observe(_prompt_counts(sample), sample.input_tokens, _PROMPT_NOISE)
        # Reasoning may be shown whole, in summary or not at all, so such a reply proves nothing.
        if any(sample.delivered) and not sample.reasoning_tokens:
            self._learn_from_reply(_reply_counts(sample), sample.output_tokens)
        self.after = sample.id

    def _learn_from_reply(self, counts: Sequence[int], billed: int) -> None:
        error, _, variance = self._compare(counts, billed, _REPLY_NOISE)
        is_inflated = error > 0 and error**2 > _OUTLIER_VARIANCES * variance
        self.suspicion = 0.9 * self.suspicion + 0.1 * is_inflated
        if error <= 0 or not (is_inflated or self.suspicion > _SUSPICIOUS):
            self._observe(counts, billed, _REPLY_NOISE)

    def _compare(self, counts: Sequence[int], billed: int, noise: float) -> tuple[float, list[float], float]:
        in_text = dot(counts[:_TEXT], self.mean)
        pull = [dot(row, counts) for row in self.covariance]
        scatter = (noise * in_text) ** 2 + in_text / 5 + 1
        return billed - dot(counts, self.mean), pull, dot(counts, pull) + scatter

    def _observe(self, counts: Sequence[int], billed: int, noise: float) -> None:
        error, pull, variance = self._compare(counts, billed, noise)
        # An outlier counts, but only as much as a surprise at the limit would.
        variance = max(variance, error**2 / _OUTLIER_VARIANCES)
        self.mean = [max(0, old + each * error / variance) for old, each in zip(self.mean, pull, strict=True)]
        self.covariance = [
            [
                (old - left * right / variance) * (1 - _FORGETTING) + drift
                for old, drift, right in zip(row, drifts, pull, strict=True)
            ]
            for row, drifts, left in zip(self.covariance, _DRIFT, pull, strict=True)
        ]


def calibrated(calibration: dict[str, Any], samples: list[Sample]) -> tuple[dict[str, Any], bool]:
    """From the latest samples, oldest first. Also says whether estimates would change enough to matter."""
    state = _Filter(**calibration.get("filter", {}))
    new = [sample for sample in samples if sample.id > state.after]
    if not new:
        return calibration, False
    for sample in new:
        state.learn(sample)
    learnt = {
        "weights": state.mean[:_TEXT],
        "per_message": state.mean[_TEXT],
        "hidden": state.mean[_TEXT + 1],
        "streams_whole_tokens": _streams_whole_tokens(samples),
    }
    most_hidden = _most_hidden(samples, learnt)
    before = calibration.get("most_hidden", 0)
    matters = learnt["streams_whole_tokens"] != calibration.get("streams_whole_tokens", False)
    matters |= not before / 4 <= most_hidden <= before or any(
        abs(old - fresh) > _WORTH_PUBLISHING * old + 2
        for sample in new
        for old, fresh in zip(_estimates(sample, calibration), _estimates(sample, learnt), strict=True)
    )
    published = learnt | {"most_hidden": most_hidden} if matters else calibration
    return published | {"filter": asdict(state)}, matters


def _streams_whole_tokens(samples: list[Sample]) -> bool:
    """Some providers smooth a stream by cutting its text finer than tokens."""
    return sum(each.deltas for each in samples) >= _FEWEST_TELLING_DELTAS and all(
        each.deltas <= each.output_tokens for each in samples
    )


def _prompt_counts(sample: Sample) -> tuple[int, ...]:
    return (*sample.prompt, sample.messages, 1, 0)


def _reply_counts(sample: Sample) -> tuple[int, ...]:
    return (*sample.delivered, 0, 0, 1)


def _estimates(sample: Sample, calibration: dict[str, Any]) -> tuple[int, int]:
    prompt = tokens.estimate_prompt(sample.prompt, sample.messages, calibration)
    return prompt + tokens.hidden_prompt(calibration), tokens.estimate(sample.delivered, calibration)


def _most_hidden(samples: list[Sample], calibration: dict[str, Any]) -> int:
    """An allowance for the longest recent hidden prompt. The slack in a hold covers what this misses."""
    longest = max(
        each.input_tokens - 1.5 * tokens.estimate_prompt(each.prompt, each.messages, calibration)
        for each in samples
    )
    return ceil(1.25 * longest / _HIDDEN_STEP) * _HIDDEN_STEP if longest > _HIDDEN_STEP / 2 else 0
