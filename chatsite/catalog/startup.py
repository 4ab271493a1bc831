"""Applies the provider that a server starts with: the environment's, or the demo gateway."""

import atexit
from collections.abc import Callable
from urllib.parse import urlsplit

from django.db import transaction
from django.utils import timezone

from chatsite.catalog import keys
from chatsite.catalog.models import Model, Origin, Price, Provider
from chatsite.catalog.rates import PriceSource
from chatsite.config import Config, FirstProvider
from chatsite.gateway.launcher import DemoGateway
from chatsite.gateway.local.source import OFF
from chatsite.money import parse_amount

DEMO_PRICE = {"input": parse_amount("0.82"), "output": parse_amount("2.55")}


class ProviderInUse(Exception):
    """Starting would replace the provider that a running server answers from."""


def apply_provider(config: Config, others_are_running: Callable[[], bool]) -> str:
    """Returns a line that says what answers. `others_are_running` is slow, so it is asked only if need be."""
    offered = Model.objects.filter(is_enabled=True, provider__is_enabled=True)
    if _would_replace_provider(config.provider) and others_are_running():
        # A server that names no provider can share a real one. A demo gateway ends with its own server.
        offered = offered.exclude(provider__origin=Origin.DEMO)
        if config.provider or not offered.exists():
            raise ProviderInUse(
                "Another server is running on this database, and this one would replace its provider. "
                "Stop that server first, or give this one a CHATSITE_DATA_DIR and database of its own."
            )
    elif config.provider:
        apply_first_provider(config.provider)
    elif has_operators_provider():
        withdraw_started_providers()
    else:
        gateway = DemoGateway(config.local_model)
        atexit.register(gateway.stop)
        has_local_model = config.local_model.lower() not in OFF
        apply_demo_gateway(gateway.start(), has_local_model=has_local_model)
        name = "local" if has_local_model else "scripted"
        return (
            f"Provider: the demo gateway (pretend money), model {name}. "
            "For a real one, set CHATSITE_BASE_URL, CHATSITE_API_KEY and CHATSITE_MODEL."
        )
    model = offered.select_related("provider").order_by("-is_default", "pk")[0]
    return f"Provider: {model.provider.name}, model {model.name}."


def _would_replace_provider(first: FirstProvider | None) -> bool:
    started = Provider.objects.exclude(origin=Origin.ADMIN)
    if not first:
        return not has_operators_provider() or started.filter(is_enabled=True).exists()
    # A new key, model or price at the same provider must be able to roll out one server at a time.
    same = started.filter(base_url=first.endpoint.base_url, is_enabled=True)
    return not (same if first.endpoint.api_key else same.filter(encrypted_key="")).exists()


def has_operators_provider() -> bool:
    return Model.objects.filter(
        is_enabled=True, provider__is_enabled=True, provider__origin=Origin.ADMIN
    ).exists()


@transaction.atomic
def withdraw_started_providers() -> None:
    """Take back what an earlier start applied. What was done in the admin since then stays."""
    for provider in Provider.objects.exclude(origin=Origin.ADMIN):
        applied = provider.started_with
        started_model = provider.models.filter(name=applied.get("model"))
        started_model.update(is_enabled=False, is_default=False)
        if applied.get("prices"):
            Price.objects.filter(model__in=started_model, source=PriceSource.OPERATOR).delete()
        if applied.get("unit_rate"):
            provider.unit_rate = None
        provider.is_enabled, provider.encrypted_key, provider.started_with = False, "", {}
        provider.save()


@transaction.atomic
def apply_first_provider(first: FirstProvider) -> None:
    withdraw_started_providers()
    endpoint = first.endpoint
    has_prices, has_rate = first.price_input is not None, first.unit_rate is not None
    is_generic = endpoint.profile.name == "generic"
    settings = {
        "name": (urlsplit(endpoint.base_url).netloc if is_generic else endpoint.profile.label)[:100],
        "encrypted_key": keys.encrypt(endpoint.api_key),
        "profile": endpoint.profile.name,
        "protocol": endpoint.protocol.value,
        "is_enabled": True,
        "started_with": {"model": first.model, "prices": has_prices, "unit_rate": has_rate},
        "prices_due_at": timezone.now(),
    } | ({"unit_rate": first.unit_rate} if has_rate else {})
    provider, _ = Provider.objects.update_or_create(
        origin=Origin.ENVIRONMENT, base_url=endpoint.base_url, defaults=settings
    )
    provider.forget_refused_windows()
    Model.objects.update(is_default=False)
    model, _ = provider.models.update_or_create(
        name=first.model, defaults={"is_enabled": True, "is_default": True}
    )
    if has_prices:
        prices = {"input": first.price_input, "output": first.price_output}
        Price.objects.update_or_create(model=model, source=PriceSource.OPERATOR, defaults=prices)


@transaction.atomic
def apply_demo_gateway(base_url: str, *, has_local_model: bool) -> None:
    withdraw_started_providers()
    provider, _ = Provider.objects.update_or_create(
        origin=Origin.DEMO,
        defaults={
            "name": "Demo gateway",
            "base_url": base_url,
            "profile": "xark",
            # The launcher starts it with no lag.
            "overrides": {"cancel_lag_ms": 0},
            "is_enabled": True,
        },
    )
    starting = {"state": "loading", "progress": 0, "detail": ""}
    demo_models: dict[str, dict[str, object]] = {
        "local": {"label": "Local model", "is_enabled": has_local_model, "preparation": starting},
        "scripted": {"label": "Scripted (not a real model)"},
    }
    for name, settings in demo_models.items():
        model, _ = provider.models.update_or_create(name=name, defaults=settings)
        Price.objects.update_or_create(model=model, source=PriceSource.LISTED, defaults=DEMO_PRICE)
