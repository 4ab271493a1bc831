"""Stores what a model's latest replies teach: its token calibration and, if it has no other, its price."""

from django.db import transaction

from chatsite.catalog.models import PRICE_FIELDS, Model, Price
from chatsite.catalog.rates import PriceSource, Rates
from chatsite.ledger.appraisal import in_dollars, usage_of
from chatsite.ledger.calibration import Sample, calibrated
from chatsite.ledger.fitting import Paid, refit
from chatsite.ledger.models import Charge, Status
from chatsite.ledger.policy import current_policy, note_change

_LATEST_CHARGES = 60
# Few enough to keep a busy site's pass to a few milliseconds; the next pass has new ones.
_LATEST_SAMPLES = 20
_COUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")
_READ = ("status", "has_final_usage", "provider_cost", "provider_unit", "text_sizes", "raw_usage", *_COUNTS)


def refit_available_models() -> None:
    """A new unit rate, or the loss of another price, can make a fit possible with no new reply."""
    learn({model.id for model in current_policy().models if _needs_fit(model.rates)})


def learn(model_ids: set[int]) -> None:
    models = Model.objects.filter(pk__in=model_ids).select_related("provider").prefetch_related("prices")
    for model in models:
        # Filtering in SQL could read a model's whole history in search of a reply that qualifies.
        latest = Charge.objects.filter(model=model).order_by("-id").only(*_READ)[:_LATEST_CHARGES]
        whole = (Status.COMPLETE, Status.TRUNCATED)
        charges = [each for each in latest if each.has_final_usage and each.status in whole]
        if _needs_fit(model.rates()):
            _fit(model, charges)
        _calibrate(model, charges)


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
    if calibration != model.calibration:
        with transaction.atomic():
            # An update, since a save would make every process read its terms again.
            Model.objects.filter(pk=model.pk).update(calibration=calibration)
            if matters:
                note_change()


def _sample(charge: Charge) -> Sample | None:
    sizes = charge.text_sizes or {}
    if not (charge.input_tokens and charge.output_tokens and "prompt" in sizes):
        return None
    texts = (tuple(sizes["prompt"]), sizes["messages"], tuple(sizes["delivered"]))
    counts = (charge.input_tokens, charge.output_tokens, charge.reasoning_tokens or 0)
    return Sample(charge.pk, *texts, *counts, sizes.get("deltas", 0))
