"""Reads a provider's model list, with prices where it gives them."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from .client import get_json
from .endpoint import Endpoint
from .events import UnknownShape, UpstreamError
from .values import Json, as_name, as_object, as_objects, dig, first_amount, first_count

_PER_TOKEN, _PER_MILLION, _XAI = 6, 0, -4

# Where each price may stand, and the power of ten that turns it into USD per million tokens.
_PRICES = {
    "input": {
        "pricing.prompt": _PER_TOKEN,
        "pricing.input": _PER_MILLION,
        "prompt_text_token_price": _XAI,
        "model_info.input_cost_per_token": _PER_TOKEN,
    },
    "output": {
        "pricing.completion": _PER_TOKEN,
        "pricing.output": _PER_MILLION,
        "completion_text_token_price": _XAI,
        "model_info.output_cost_per_token": _PER_TOKEN,
    },
    "cached_input": {
        "pricing.input_cache_read": _PER_TOKEN,
        "pricing.cached_input": _PER_MILLION,
        "cached_prompt_text_token_price": _XAI,
        "model_info.cache_read_input_token_cost": _PER_TOKEN,
    },
    "cache_write": {
        "pricing.input_cache_write": _PER_TOKEN,
        "model_info.cache_creation_input_token_cost": _PER_TOKEN,
    },
    "reasoning": {
        "pricing.internal_reasoning": _PER_TOKEN,
        "model_info.output_cost_per_reasoning_token": _PER_TOKEN,
    },
}
_WINDOWS = (
    "context_length",
    "context_window",
    "max_context_length",
    "max_model_len",
    "max_input_tokens",
    "model_info.max_input_tokens",
    "meta.n_ctx",
    "meta.n_ctx_train",
)
# Ten cents a token: a list that says so is in some other unit.
_HIGHEST_PRICE = Decimal(100_000)


@dataclass(frozen=True, slots=True)
class ListedModel:
    """Prices are USD per million tokens, and `request` is USD per call. Unknown is None."""

    id: str
    label: str
    context_window: int | None = None
    input: Decimal | None = None
    output: Decimal | None = None
    cached_input: Decimal | None = None
    cache_write: Decimal | None = None
    reasoning: Decimal | None = None
    request: Decimal | None = None


async def list_models(endpoint: Endpoint) -> list[ListedModel]:
    path = endpoint.profile.models_path
    try:
        return read_models(await get_json(endpoint, path))
    except UpstreamError as error:
        # The list with prices may be closed to this key while the plain one is open.
        if path == "/models" or error.status not in (401, 403, 404):
            raise
    return read_models(await get_json(endpoint, "/models"))


def read_models(answer: Any) -> list[ListedModel]:
    rows = next(
        (rows for rows in (answer, dig(answer, "data"), dig(answer, "models")) if type(rows) is list), None
    )
    models = {model.id: model for model in map(_read_model, as_objects(rows)) if model.id}
    if rows is None or (rows and not models):
        raise UnknownShape("The model list is in a shape that is not understood.")
    return list(models.values())


def _read_model(row: Json) -> ListedModel:
    model_id = as_name(row.get("id") or row.get("model_name") or row.get("name"))
    prices = {name: _price(row, places) for name, places in _PRICES.items()}
    # OpenRouter writes 0 where reasoning has no price of its own and is billed as output.
    prices["reasoning"] = prices["reasoning"] or None
    if "hourly" in as_object(row.get("pricing")) and not (prices["input"] or prices["output"]):
        prices = {}  # Together writes zeros for a model that is rented by the hour.
    return ListedModel(
        id=model_id,
        label=as_name(row.get("display_name") or row.get("name")) or model_id,
        context_window=first_count(row, *_WINDOWS) or None,
        request=first_amount(row, "pricing.request"),
        **prices,
    )


def _price(row: Json, places: dict[str, int]) -> Decimal | None:
    for path, exponent in places.items():
        if (amount := first_amount(row, path)) is not None:
            price = Decimal(f"{amount.scaleb(exponent).normalize():f}")
            return price if price <= _HIGHEST_PRICE else None
    return None
