"""Gives dollar figures to charges that closed before their price or their unit's rate was known."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet

from chatsite.catalog.models import Model, Price
from chatsite.catalog.rates import Rates
from chatsite.ledger.appraisal import in_dollars, price
from chatsite.ledger.charges import revising
from chatsite.ledger.models import UNCONVERTED, UNPRICED, Charge, Status

_CHARGES_AT_A_TIME = 25


def price_some(model_ids: set[int] | None = None) -> int:
    """Of these models or of all. Returns how many it dealt with: call it again until that is none."""
    for model in _models_that_can_be_priced(model_ids):
        rates, unit_rate = model.rates(), model.provider.unit_rate
        ended = Charge.objects.filter(model=model).exclude(status=Status.STREAMING)
        for waiting, is_known in ((UNCONVERTED, unit_rate is not None), (UNPRICED, rates is not None)):
            found = ended.filter(waiting).values_list("id", flat=True)[:_CHARGES_AT_A_TIME]
            if is_known and (charge_ids := list(found)):
                for charge_id in charge_ids:
                    _adopt(charge_id, rates, unit_rate)
                return len(charge_ids)
    return 0


def _models_that_can_be_priced(model_ids: set[int] | None) -> QuerySet[Model]:
    ended = Charge.objects.filter(model=OuterRef("pk")).exclude(status=Status.STREAMING)
    by_price = Exists(Price.objects.filter(model=OuterRef("pk"))) & Exists(ended.filter(UNPRICED))
    by_rate = Q(provider__unit_rate__isnull=False) & Exists(ended.filter(UNCONVERTED))
    models = Model.objects.all() if model_ids is None else Model.objects.filter(pk__in=model_ids)
    return models.filter(by_price | by_rate).select_related("provider").prefetch_related("prices")


@transaction.atomic
def _adopt(charge_id: int, rates: Rates | None, unit_rate: int | None) -> None:
    """Fills in only what is missing, so a later change of price or rate rewrites nothing."""
    with revising(charge_id) as charge:
        if charge.cost is not None:
            return
        if rates and not charge.prices:
            charge.prices = vars(rates)
        if charge.unit_rate is None:
            charge.unit_rate = unit_rate
        if charge.first_estimate is None:
            charge.first_estimate = in_dollars(charge.first_provider_cost, charge.provider_unit, unit_rate)
        price(charge)
