"""The models that visitors can choose, as plain values that any thread can share."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from chatsite.catalog.models import Model, Origin
from chatsite.catalog.names import at_provider, provider_labels
from chatsite.catalog.rates import Rates
from chatsite.upstream.endpoint import Endpoint


@dataclass(frozen=True)
class AvailableModel:
    id: int
    name: str
    label: str
    provider_id: int
    provider_name: str
    endpoint: Endpoint
    rates: Rates | None
    unit_rate: int | None
    pretend: bool
    context_window: int | None
    output_cap: int
    calibration: dict[str, Any]
    preparation: dict[str, Any] | None


def available_models() -> list[AvailableModel]:
    """The default model comes first."""
    enabled = Model.objects.filter(is_enabled=True, provider__is_enabled=True)
    rows = enabled.select_related("provider").prefetch_related("prices").order_by("-is_default", "id")
    providers = provider_labels({model.provider_id: model.provider.name for model in rows})
    uses = Counter(map(str, rows))
    return [_available(model, providers[model.provider_id] if uses[str(model)] > 1 else "") for model in rows]


def _available(model: Model, provider_label: str) -> AvailableModel:
    site_cap = settings.CHATSITE.max_output_tokens
    endpoint = model.provider.endpoint(model.name)
    default_window = endpoint.profile.default_window if endpoint.hosts_itself(model.name) else 0
    return AvailableModel(
        id=model.pk,
        name=model.name,
        label=at_provider(str(model), provider_label),
        provider_id=model.provider_id,
        provider_name=model.provider.name,
        endpoint=endpoint,
        rates=model.rates(),
        unit_rate=model.provider.unit_rate,
        pretend=model.provider.origin == Origin.DEMO,
        context_window=min(
            filter(None, (model.context_window or default_window, model.refused_window)), default=None
        ),
        output_cap=min(site_cap, model.max_output_tokens or site_cap),
        calibration=model.calibration,
        preparation=model.preparation,
    )
