"""How each provider departs from the common protocol, as rows of data."""

import re
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any
from urllib.parse import urlsplit

from .price_units import UNITS
from .text import storable


class Protocol(StrEnum):
    CHAT = "chat"
    RESPONSES = "responses"
    COMPLETIONS = "completions"


MAX_TOKENS = "max_tokens"
MAX_COMPLETION_TOKENS = "max_completion_tokens"


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    label: str
    base_url: str = ""
    protocol: Protocol = Protocol.CHAT
    """The one to use at `base_url`."""
    auth: str = "bearer"
    """The header that carries the key."""
    cap_field: str = MAX_TOKENS
    """What chat completions call the output cap."""
    stream_options: bool = True
    ends_with: str = "done"
    """What a whole chat or completions stream has: `[DONE]`, `either` that or a finish reason, or `both`."""
    cost: str = "auto"
    """The unit of a bare `cost`. With `auto` it is dollars unless `cost_source` comes with it."""
    cost_unit: str = "provider unit"
    zero_cost_is_unknown: bool = False
    disconnect_stops_bill: bool = False
    """True only where the provider is known to stop generating, however late."""
    cancel_lag_ms: int = 200
    """How long such a provider goes on generating after a disconnect."""
    cap_bounds_reasoning: bool = True
    """False where the output cap bounds only the visible answer."""
    bills_only_delivered: bool = False
    bills_filtered_prompts: bool = False
    lookup: str = ""
    price_source: str = ""
    """The provider's id in genai-prices."""
    models_path: str = "/models"
    price_unit: str = "auto"
    """The unit of the prices in the model list, where the list does not name one."""
    cached_input_percent: int = 100
    """What cached input usually costs, against ordinary input."""
    takes_price_limit: bool = False
    """A request can rule out hosts that cost more than was held, with `provider.max_price`."""
    self_hosted: bool = False
    """At a private address, nobody bills for its models."""
    default_window: int = 0
    """For a self-hosted server that drops the start of a longer prompt without a word."""
    hidden_prompt_tokens: int = 256
    """An upper allowance for what the provider adds to every prompt."""


_ROWS = (
    Profile(
        "xark",
        "xark",
        "https://router.xark.io/api/v1",
        cap_field=MAX_COMPLETION_TOKENS,
        ends_with="both",
        disconnect_stops_bill=True,
    ),
    Profile(
        "genmux",
        "genmux",
        "https://api.genmux.tech/v1",
        cost="own_unit",
        cost_unit="genmux unit",
        disconnect_stops_bill=True,
        bills_only_delivered=True,
        lookup="genmux",
    ),
    Profile(
        "openai",
        "OpenAI",
        "https://api.openai.com/v1",
        cap_field=MAX_COMPLETION_TOKENS,
        disconnect_stops_bill=True,
        price_source="openai",
        cached_input_percent=10,
    ),
    Profile(
        "azure",
        "Azure OpenAI",
        auth="api-key",
        cap_field=MAX_COMPLETION_TOKENS,
        disconnect_stops_bill=True,
        bills_filtered_prompts=True,
        price_source="azure",
        cached_input_percent=10,
    ),
    Profile(
        "openrouter",
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        cost="usd",
        lookup="openrouter",
        price_source="openrouter",
        price_unit="per_token",
        takes_price_limit=True,
        hidden_prompt_tokens=1024,
    ),
    Profile(
        "deepseek",
        "DeepSeek",
        "https://api.deepseek.com/v1",
        disconnect_stops_bill=True,
        price_source="deepseek",
    ),
    Profile(
        "groq",
        "Groq",
        "https://api.groq.com/openai/v1",
        cap_field=MAX_COMPLETION_TOKENS,
        price_source="groq",
        price_unit="per_token",
        cached_input_percent=50,
    ),
    Profile(
        "mistral",
        "Mistral",
        "https://api.mistral.ai/v1",
        stream_options=False,
        price_source="mistral",
        cached_input_percent=10,
    ),
    Profile(
        "xai",
        "xAI",
        "https://api.x.ai/v1",
        cap_field=MAX_COMPLETION_TOKENS,
        disconnect_stops_bill=True,
        cap_bounds_reasoning=False,
        price_source="x-ai",
        models_path="/language-models",
        hidden_prompt_tokens=1024,
    ),
    Profile(
        "perplexity",
        "Perplexity",
        "https://api.perplexity.ai/v1",
        protocol=Protocol.RESPONSES,
        ends_with="either",
        price_source="perplexity",
    ),
    Profile(
        "together",
        "Together",
        "https://api.together.xyz/v1",
        disconnect_stops_bill=True,
        price_source="together",
        price_unit="per_million",
    ),
    Profile(
        "gemini",
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        price_source="google",
        cached_input_percent=10,
    ),
    Profile(
        "anthropic",
        "Anthropic",
        "https://api.anthropic.com/v1",
        auth="anthropic",
        price_source="anthropic",
        cached_input_percent=10,
    ),
    Profile(
        "ollama",
        "Ollama",
        "http://localhost:11434/v1",
        disconnect_stops_bill=True,
        self_hosted=True,
        default_window=4096,
    ),
    Profile(
        "llamacpp", "llama.cpp", "http://localhost:8080/v1", disconnect_stops_bill=True, self_hosted=True
    ),
    Profile("vllm", "vLLM", "http://localhost:8000/v1", disconnect_stops_bill=True, self_hosted=True),
    Profile(
        "litellm",
        "LiteLLM",
        "http://localhost:4000/v1",
        cost="usd",
        zero_cost_is_unknown=True,
        models_path="/model/info",
    ),
    Profile("generic", "Any OpenAI-compatible endpoint"),
)
PROFILES = {profile.name: profile for profile in _ROWS}

_DOMAINS = {
    "xark.io": "xark",
    "genmux.tech": "genmux",
    "api.openai.com": "openai",
    "openai.azure.com": "azure",
    "cognitiveservices.azure.com": "azure",
    "services.ai.azure.com": "azure",
    "openrouter.ai": "openrouter",
    "deepseek.com": "deepseek",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "x.ai": "xai",
    "perplexity.ai": "perplexity",
    "together.xyz": "together",
    "together.ai": "together",
    "generativelanguage.googleapis.com": "gemini",
    "anthropic.com": "anthropic",
    "ollama.com": "ollama",
}
_OLLAMA_PORT = 11434

CHOICES = {
    "auth": ("bearer", "api-key", "anthropic"),
    "cap_field": (MAX_TOKENS, MAX_COMPLETION_TOKENS),
    "ends_with": ("done", "either", "both"),
    "cost": ("auto", "usd", "own_unit", "ignore"),
    "lookup": ("", "genmux", "openrouter"),
    "price_unit": ("auto", *UNITS),
}
OVERRIDABLE = tuple(
    field.name for field in fields(Profile) if field.name not in ("name", "label", "base_url", "protocol")
)
_PATTERNS = {
    "cost_unit": (r"(?!(?i:usd)$)\S.{0,31}", "a label of up to 32 characters other than USD"),
    "price_source": (r"[\w.-]{0,64}", "a genai-prices provider id"),
    "models_path": (r"(/[\w-]+){1,8}", "a path such as /models"),
}
_LARGEST_NUMBER = 1_000_000
_GROK = re.compile(r"(?<![a-z])grok(?![a-z])", re.IGNORECASE)


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


def profile_named(text: str) -> Profile:
    for profile in _ROWS:
        if _squeezed(text) in (profile.name, _squeezed(profile.label)):
            return profile
    raise ValueError(f"There is no profile named {text.strip()[:40]!r}. Choose from: {', '.join(PROFILES)}.")


def profile_for_url(url: str) -> Profile:
    parts = urlsplit(url)
    host = "." + (parts.hostname or "").rstrip(".")
    for domain, name in _DOMAINS.items():
        if host.endswith("." + domain):
            return PROFILES[name]
    return PROFILES["ollama" if parts.port == _OLLAMA_PORT else "generic"]


def usual_protocol(profile: Profile, base_url: str) -> Protocol:
    return profile.protocol if base_url == profile.base_url else Protocol.CHAT


def for_model(profile: Profile, model_name: str) -> Profile:
    """A vendor's habits follow its models to whoever resells them."""
    return replace(profile, cap_bounds_reasoning=False) if _GROK.search(model_name) else profile


def with_overrides(profile: Profile, overrides: dict[str, Any]) -> Profile:
    if not isinstance(overrides, dict):
        raise ValueError('Overrides must be an object, such as {"stream_options": false}.')
    for name, value in overrides.items():
        if name not in OVERRIDABLE:
            raise ValueError(f"{name!r} cannot be overridden. Choose from: {', '.join(OVERRIDABLE)}.")
        if expected := _expectation_missed(name, value, type(getattr(profile, name))):
            raise ValueError(f"{name} must be {expected}, not {value!r}.")
    return replace(profile, **overrides)


def _expectation_missed(name: str, value: Any, kind: type) -> str:
    if name in CHOICES:
        return "" if value in CHOICES[name] else "one of " + ", ".join(map(repr, CHOICES[name]))
    if kind is bool:
        return "" if type(value) is bool else "true or false"
    if kind is int:
        fits = type(value) is int and 0 <= value <= _LARGEST_NUMBER
        return "" if fits else f"a whole number from 0 to {_LARGEST_NUMBER:,}"
    pattern, description = _PATTERNS[name]
    fits = isinstance(value, str) and value == storable(value) and bool(re.fullmatch(pattern, value))
    return "" if fits else description
