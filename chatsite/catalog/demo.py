"""Follows the demo gateway's local model while it downloads and loads."""

from typing import Any

from chatsite import database
from chatsite.catalog.models import Model, Origin, Provider
from chatsite.upstream.client import get_json


async def follow_demo_models() -> None:
    provider = await database.run_aside(_provider_that_is_preparing)
    if provider:
        listing = await get_json(provider.endpoint(), "/models")
        await database.run_aside(_store, provider, listing["data"])


def _provider_that_is_preparing() -> Provider | None:
    waiting = Model.objects.filter(is_enabled=True, preparation__isnull=False)
    return Provider.objects.filter(origin=Origin.DEMO, is_enabled=True, models__in=waiting).first()


def _store(provider: Provider, listed: list[dict[str, Any]]) -> None:
    entries = {entry["id"]: entry for entry in listed}
    for model in provider.models.filter(name__in=entries):
        entry = entries[model.name]
        status = entry["status"] | {"progress": float(entry["status"]["progress"])}
        fresh = (entry["name"], entry["context_length"], None if status["state"] == "ready" else status)
        if fresh != (model.label, model.context_window, model.preparation):
            model.label, model.context_window, model.preparation = fresh
            model.save(update_fields=["label", "context_window", "preparation"])
