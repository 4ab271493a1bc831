"""Stores what a model's latest replies teach: its tokens, its window and, if it has no other, its price."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from chatsite.catalog.models import PRICE_FIELDS, Model, Price
from chatsite.catalog.rates import PriceSource, Rates
from chatsite.ledger.appraisal import in_dollars, usage_of
from chatsite.ledger.calibration import Sample, calibrated
from chatsite.ledger.fitting import Paid, refit
from chatsite.ledger.models import FINISHED, Charge
from chatsite.ledger.policy import current_policy, note_change

_LATEST_CHARGES = 60
# Few enough to keep a busy site's pass to a few milliseconds; the next pass has new ones.
_LATEST_SAMPLES = 20
# A provider may count a few tokens of its own after the cap.
_END_MARKERS = 16
# A smaller number in an error is about something else.
_SMALLEST_WINDOW = 256
_WINDOW_MEMORY = timedelta(days=1)
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_READ = (
    "status",
    "has_final_usage",
    "provider_cost",
    "provider_unit",
    "text_sizes",
    "raw_usage",
    "output_cap",
    *_COUNTS,
)


def refit_available_models() -> None:
    """A new unit rate, or the loss of another price, can make a fit possible with no new reply."""
    learn({model.id for model in current_policy().models if _needs_fit(model.rates)})


def learn(model_ids: set[int]) -> None:
    models = Model.objects.filter(pk__in=model_ids).select_related("provider").prefetch_related("prices")
    for model in models:
        # Filtering in SQL could read a model's whole history in search of a reply that qualifies.
        latest = Charge.objects.filter(model=model).order_by("-id").only(*_READ)[:_LATEST_CHARGES]
        charges = [each for each in latest if each.has_final_usage and each.status in FINISHED]
        if _needs_fit(model.rates()):
            _fit(model, charges)
        _calibrate(model, charges)


def remember_window(model_id: int, window: int) -> None:
    """A refusal has named it, so that later prompts can be trimmed before they are sent."""
    if window >= _SMALLEST_WINDOW:
        Model.objects.filter(pk=model_id).update(refused_window=window, refused_at=timezone.now())
        note_change()


def forget_old_windows() -> None:
    old = Model.objects.filter(refused_at__lt=timezone.now() - _WINDOW_MEMORY)
    if old.exists():
        old.update(refused_window=None, refused_at=None)
        note_change()


def _needs_fit(rates: Rates | None) -> bool:
    return rates is None or rates.source == PriceSource.FITTED


def _fit(model: Model, charges: list[Charge]) -> None:
    rate, current = model.provider.unit_rate, model.rates()
    costs = ((each, in_dollars(each.provider_cost, each.provider_unit, rate)) for each in charges)
    fresh = refit(current, [Paid(usage_of(each), cost) for each, cost in costs if cost is not None])
    if fresh is None and current:
        model.prices.filter(source=PriceSource.FITTED).delete()
    elif fresh and fresh != current:
        amounts = {name: getattr(fresh, name) for name in PRICE_FIELDS}
        Price.objects.update_or_create(amounts, model=model, source=PriceSource.FITTED)


def _calibrate(model: Model, charges: list[Charge]) -> None:
    samples = [sample for each in charges if (sample := _sample(each))][:_LATEST_SAMPLES]
    calibration, matters = calibrated(model.calibration, samples[::-1])
    most_reasoning = max([model.calibration.get("most_reasoning", 0), *map(_past_the_cap, charges)])
    if most_reasoning:
        matters |= most_reasoning != model.calibration.get("most_reasoning")
        calibration = calibration | {"most_reasoning": most_reasoning}
    if calibration != model.calibration:
        with transaction.atomic():
            # An update, since a save would make every process read its policy again.
            Model.objects.filter(pk=model.pk).update(calibration=calibration)
            if matters:
                note_change()


def _past_the_cap(charge: Charge) -> int:
    """The reasoning of a reply that was billed for more output than its cap, which then did not bound it."""
    excess = (charge.output_tokens or 0) - charge.output_cap
    return max(excess, charge.reasoning_tokens or 0) if charge.output_cap and excess > _END_MARKERS else 0


def _sample(charge: Charge) -> Sample | None:
    sizes = charge.text_sizes or {}
    if not (charge.input_tokens and charge.output_tokens and "prompt" in sizes):
        return None
    texts = (tuple(sizes["prompt"]), sizes["messages"], tuple(sizes["delivered"]))
    counts = (charge.input_tokens, charge.output_tokens, charge.reasoning_tokens or 0)
    return Sample(charge.pk, *texts, *counts, sizes.get("deltas", 0))
