"""Keeps models' prices and windows up to date from the provider's list and from genai-prices."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from chatsite import database
from chatsite.catalog.library import LibraryAnswer, library_prices
from chatsite.catalog.models import PRICE_FIELDS, Model, Origin, Price, Provider
from chatsite.catalog.rates import PriceSource
from chatsite.money import LARGEST_AMOUNT, to_units
from chatsite.upstream.events import UpstreamError
from chatsite.upstream.listing import ListedModel, list_models
from chatsite.upstream.prices import Amounts, QuotedPrice

REFRESH_EVERY = timedelta(hours=1)
RETRY_AFTER = timedelta(minutes=5)
_LONGEST_NAME = 200
_LONGEST_WAIT_SECONDS = 8

_refreshed: asyncio.Event | None = None


async def refresh_due_prices() -> None:
    global _refreshed
    _refreshed = done = asyncio.Event()
    try:
        await _refresh_each_provider()
    finally:
        done.set()


async def wait_for_refresh() -> None:
    """For a few seconds, if this process is looking prices up now."""
    if _refreshed:
        with suppress(TimeoutError):
            await asyncio.wait_for(_refreshed.wait(), _LONGEST_WAIT_SECONDS)


async def _refresh_each_provider() -> None:
    while provider := await database.run_aside(_claim_due_provider):
        endpoint = provider.endpoint()
        try:
            await database.run_aside(store_listing, provider, await list_models(endpoint))
        except UpstreamError as error:
            await database.run_aside(_note_error, provider, error.failure.detail)
        if endpoint.profile.price_source and (names := await database.run_aside(_unlisted, provider)):
            found = await library_prices(endpoint.profile.price_source, names)
            await database.run_aside(store_library_prices, provider, found)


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
    by_name = {alias: each for each in listed for alias in each.aliases} | {each.id: each for each in listed}
    windows = {name: each.context_window for name, each in by_name.items()}
    for model in provider.models.filter(context_window=None):
        if window := windows.get(model.name):
            model.context_window = min(window, 2**31 - 1)
            model.save(update_fields=["context_window"])
    _store_prices(provider, PriceSource.LISTED, {name: each.price for name, each in by_name.items()})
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


def _unlisted(provider: Provider) -> list[str]:
    """Those that the operator priced are among them, for the ratios that their price lacks."""
    models = provider.models.filter(is_enabled=True).exclude(prices__source=PriceSource.LISTED)
    return list(models.values_list("name", flat=True))


def store_library_prices(provider: Provider, found: LibraryAnswer) -> None:
    _store_prices(provider, PriceSource.LIBRARY, found.prices)
    Provider.objects.filter(pk=provider.pk).update(library_date=found.newest_change)


def _store_prices(provider: Provider, source: PriceSource, prices: dict[str, QuotedPrice | None]) -> None:
    """Writes only changes, because each makes every worker reload its prices."""
    rows = Price.objects.filter(model__provider=provider, source=source)
    stored = {row.pop("model_id"): row for row in map(dict, rows.values("model_id", *PRICE_FIELDS))}
    for name, model_id in provider.models.values_list("name", "id"):
        if name in prices and (columns := _columns(prices[name])) != stored.get(model_id):
            with transaction.atomic():
                rows.filter(model=model_id).delete()
                if columns:
                    Price.objects.create(model_id=model_id, source=source, **columns)


def _columns(price: QuotedPrice | None) -> dict[str, Any] | None:
    if price is None:
        return None
    every = (price.amounts, *(tier.amounts for tier in price.tiers))
    if any(amount > LARGEST_AMOUNT for amounts in every for amount in amounts.values()):
        return None
    tiers = [{"when": tier.when, "amounts": _in_units(tier.amounts)} for tier in price.tiers]
    return (
        dict.fromkeys(PRICE_FIELDS)
        | _in_units(price.amounts)
        | {"tiers": tiers, "is_certain": price.is_certain}
    )


def _in_units(amounts: Amounts) -> dict[str, int]:
    return {name: to_units(amount) for name, amount in amounts.items()}
