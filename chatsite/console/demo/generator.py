"""Invents chat sessions and their replies. Writes nothing."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import accumulate
from random import Random
from typing import Any
from uuid import UUID, uuid4

from chatsite.catalog.rates import PriceSource, Rates
from chatsite.ledger.models import FINISHED, Basis, Interruption, Status
from chatsite.money import exact, parse_amount
from chatsite.upstream.events import USD, Cause, Usage

OUTPUT_CAP = 4096
_LONGEST_CONTEXT = 24_000
_PRICE_RISE_DAYS_AGO = 5


@dataclass(frozen=True)
class DemoModel:
    name: str
    popularity: int
    rates: Rates
    usual_tokens: int
    tokens_per_second: int
    can_be_looked_up: bool = False
    later_rates: Rates | None = None


def _rates(input_price: str, output_price: str) -> Rates:
    return Rates(PriceSource.OPERATOR.value, parse_amount(input_price), parse_amount(output_price))


MODELS = [
    DemoModel("demo-standard", 46, _rates("0.82", "2.55"), 380, 55),
    DemoModel("demo-small", 32, _rates("0.09", "0.18"), 240, 120, later_rates=_rates("0.15", "0.30")),
    DemoModel("demo-reasoning", 14, _rates("1.10", "4.40"), 1150, 70, can_be_looked_up=True),
    DemoModel("demo-large", 8, _rates("3", "15"), 520, 40, can_be_looked_up=True),
]
_POPULARITY = list(accumulate(model.popularity for model in MODELS))
_FAILURES = {Cause.RATE_LIMITED: 9, Cause.CUT_OFF: 5, Cause.TIMEOUT: 2, Cause.CONTEXT_TOO_LONG: 2}
_REFUSALS = (Cause.RATE_LIMITED, Cause.CONTEXT_TOO_LONG)
_REQUESTS = ("Explain", "Summarise", "Debug", "Plan", "Translate", "Review", "Outline", "Improve")
_SUBJECTS = (
    "a slow SQL query",
    "the quarterly report",
    "a week in Lisbon",
    "this cover letter",
    "a rental contract",
    "the release notes",
    "a sourdough schedule",
    "a flaky test",
    "the onboarding guide",
    "a grant proposal",
    "an nginx config",
)


@dataclass(frozen=True)
class DemoSession:
    id: UUID
    title: str
    visitor_rank: float
    """From 0, the busiest visitor, up to 1."""
    replies: list[dict[str, Any]]
    """Columns of `Charge`."""


class HistoryGenerator:
    def __init__(self, now: datetime, days: int, seed: int) -> None:
        self._now, self._random = now, Random(seed)
        self._hours = [now - timedelta(hours=ago) for ago in range(days * 24, 0, -1)]
        self._traffic = list(accumulate(map(self._traffic_in, self._hours)))

    def sessions(self, replies: int) -> Iterator[DemoSession]:
        """Oldest first."""
        lengths = []
        while replies:
            lengths.append(min(replies, 1 + int(self._random.lognormvariate(0.9, 0.95))))
            replies -= lengths[-1]
        hours = self._random.choices(self._hours, cum_weights=self._traffic, k=len(lengths))
        for length, hour in zip(lengths, sorted(hours), strict=True):
            title = f"{self._random.choice(_REQUESTS)} {self._random.choice(_SUBJECTS)}"
            yield DemoSession(uuid4(), title, self._random.random() ** 2.5, list(self._replies(hour, length)))

    def _traffic_in(self, hour: datetime) -> float:
        """Busy on weekday afternoons, and slowly growing."""
        daily = 1.15 - math.cos((hour.hour - 3) * math.tau / 24)
        growth = 1 + (hour - self._hours[0]) / (self._now - self._hours[0])
        return daily * growth * (0.5 if hour.weekday() >= 5 else 1) * self._random.uniform(0.7, 1.3)

    def _replies(self, hour: datetime, count: int) -> Iterator[dict[str, Any]]:
        random = self._random
        moment, context, model = hour + timedelta(hours=random.random()), 30, self._model()
        for _ in range(count):
            context = min(_LONGEST_CONTEXT, context + int(random.lognormvariate(3.8, 1.1)))
            reply = self._reply(model, moment, context)
            yield reply
            context += reply["delivered_tokens"]
            is_picked_up_later = random.random() < 0.02 and (self._now - moment).days >= 3
            pause = random.uniform(0.5, 3) * 86_400 if is_picked_up_later else random.uniform(20, 240)
            moment += min(timedelta(seconds=pause), (self._now - moment) / 2)
            model = self._model() if random.random() < 0.03 else model

    def _model(self) -> DemoModel:
        return self._random.choices(MODELS, cum_weights=_POPULARITY)[0]

    def _reply(self, model: DemoModel, moment: datetime, prompt: int) -> dict[str, Any]:
        if model.later_rates and (self._now - moment).days < _PRICE_RISE_DAYS_AGO:
            model = replace(model, rates=model.later_rates)
        length = min(OUTPUT_CAP, 1 + int(model.usual_tokens * self._random.lognormvariate(0, 0.85)))
        status, cause = self._ending(length)
        is_whole = status in FINISHED
        delivered = length if is_whole else int(length * self._random.random() ** 1.5)
        hold = model.rates.bound(prompt + 200, OUTPUT_CAP)
        estimate = _bill(model, Basis.ESTIMATED, prompt, delivered)
        if cause in _REFUSALS:
            delivered, bill = 0, _bill(model, Basis.COMPUTED, 0, 0)
        elif is_whole:
            bill = _as_the_providers(estimate, Basis.REPORTED)
        elif model.can_be_looked_up:
            billed = min(length, delivered + int(self._random.lognormvariate(3.5, 1.2)))
            bill = _as_the_providers(_bill(model, Basis.SETTLED, prompt, billed), Basis.SETTLED)
            bill["first_estimate"] = estimate["cost"]
        else:
            bill = estimate | {"ceiling": hold}
        wait = int(self._random.lognormvariate(6.2, 0.5))
        return bill | {
            "created_at": moment,
            "model_name": model.name,
            "status": status.value,
            "cause": str(cause),
            "first_token_ms": wait if delivered else None,
            "duration_ms": wait + 1000 * delivered // model.tokens_per_second,
            "hold": hold,
            "delivered_tokens": delivered,
            "generation_id": "" if cause in _REFUSALS else f"demo-{self._random.getrandbits(64):016x}",
            "prices": vars(model.rates),
        }

    def _ending(self, length: int) -> tuple[Status, str]:
        roll = self._random.random()
        # People lose patience with long answers.
        impatience = 0.07 + 0.25 * length / OUTPUT_CAP
        if roll < 0.018:
            return Status.FAILED, self._random.choices(list(_FAILURES), list(_FAILURES.values()))[0]
        if roll < 0.018 + impatience * 0.7:
            return Status.STOPPED, Interruption.VISITOR
        if roll < 0.018 + impatience:
            return Status.ABANDONED, ""
        return Status.TRUNCATED if length == OUTPUT_CAP else Status.COMPLETE, ""


def _bill(model: DemoModel, basis: Basis, prompt: int, output: int) -> dict[str, Any]:
    cost = model.rates.cost(Usage(input_tokens=prompt, output_tokens=output))
    return {"basis": basis.value, "input_tokens": prompt, "output_tokens": output, "cost": cost}


def _as_the_providers(bill: dict[str, Any], basis: Basis) -> dict[str, Any]:
    counts = {"prompt_tokens": bill["input_tokens"], "completion_tokens": bill["output_tokens"]}
    return bill | {
        "basis": basis.value,
        "provider_cost": bill["cost"],
        "provider_unit": USD,
        "has_final_usage": True,
        "raw_usage": counts | {"cost_usd": exact(bill["cost"])},
    }
