"""Keeps models' prices and windows up to date from the provider's list and from genai-prices."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from chatsite import database
from chatsite.catalog.library import library_prices
from chatsite.catalog.models import Model, Origin, Price, Provider
from chatsite.catalog.rates import PriceSource
from chatsite.money import LARGEST_AMOUNT, to_units
from chatsite.upstream.events import UpstreamError
from chatsite.upstream.listing import ListedModel, list_models

REFRESH_EVERY = timedelta(hours=1)
RETRY_AFTER = timedelta(minutes=5)
_AMOUNTS = ("input", "output", "cached_input", "cache_write", "reasoning", "request")
_LONGEST_NAME = 200


async def refresh_due_prices() -> None:
    while provider := await database.run_aside(_claim_due_provider):
        endpoint = provider.endpoint()
        try:
            await database.run_aside(store_listing, provider, await list_models(endpoint))
        except UpstreamError as error:
            await database.run_aside(_note_error, provider, error.failure.detail)
        if endpoint.profile.price_source and (names := await database.run_aside(_unpriced, provider)):
            found = await library_prices(endpoint.profile.price_source, names)
            await database.run_aside(_store_prices, provider, PriceSource.LIBRARY, found)


def import_models(provider: Provider, listed: list[ListedModel]) -> int:
    """New models start disabled: importing a list must not offer visitors its dearest model."""
    known = set(provider.models.values_list("name", flat=True))
    new = [
        Model(provider=provider, name=each.id, label=each.label[:_LONGEST_NAME], is_enabled=False)
        for each in listed
        if each.id not in known and len(each.id) <= _LONGEST_NAME
    ]
    Model.objects.bulk_create(new, ignore_conflicts=True)
    store_listing(provider, listed)
    return len(new)


def store_listing(provider: Provider, listed: list[ListedModel]) -> None:
    windows = {each.id: each.context_window for each in listed}
    for model in provider.models.filter(context_window=None):
        if window := windows.get(model.name):
            model.context_window = min(window, 2**31 - 1)
            model.save(update_fields=["context_window"])
    _store_prices(provider, PriceSource.LISTED, listed)
    Provider.objects.filter(pk=provider.pk).update(listing_error="")


def refresh_soon(provider_ids: list[int]) -> None:
    Provider.objects.filter(pk__in=provider_ids).update(prices_due_at=timezone.now())


def _claim_due_provider() -> Provider | None:
    """The conditional update makes it one worker's job."""
    now = timezone.now()
    due = Provider.objects.filter(is_enabled=True, prices_due_at__lte=now).exclude(origin=Origin.DEMO)
    provider = due.first()
    return (
        provider
        if provider and due.filter(pk=provider.pk).update(prices_due_at=now + REFRESH_EVERY)
        else None
    )


def _note_error(provider: Provider, detail: str) -> None:
    Provider.objects.filter(pk=provider.pk).update(
        listing_error=detail, prices_due_at=timezone.now() + RETRY_AFTER
    )


def _unpriced(provider: Provider) -> list[str]:
    firm = (PriceSource.OPERATOR, PriceSource.LISTED)
    models = provider.models.filter(is_enabled=True).exclude(prices__source__in=firm)
    return list(models.values_list("name", flat=True))


def _store_prices(provider: Provider, source: PriceSource, listed: list[ListedModel]) -> None:
    """Writes only changes, because each makes every worker reload its terms."""
    model_ids = dict(provider.models.values_list("name", "id"))
    rows = Price.objects.filter(model__provider=provider, source=source)
    stored = {row.pop("model_id"): row for row in map(dict, rows.values("model_id", *_AMOUNTS))}
    for entry in listed:
        model_id, amounts = model_ids.get(entry.id), _amounts(entry)
        if model_id and amounts != stored.get(model_id):
            with transaction.atomic():
                rows.filter(model=model_id).delete()
                if amounts:
                    Price.objects.create(model_id=model_id, source=source, **amounts)


def _amounts(entry: ListedModel) -> dict[str, int | None] | None:
    given = {field: getattr(entry, field) for field in _AMOUNTS}
    if (
        entry.input is None
        or entry.output is None
        or max(filter(None, given.values()), default=0) > LARGEST_AMOUNT
    ):
        return None
    return {field: None if amount is None else to_units(amount) for field, amount in given.items()}
