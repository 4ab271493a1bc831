"""Tells apart providers that share a name, and models that several providers offer."""

from collections import Counter
from collections.abc import Mapping


def provider_labels(names: Mapping[int, str]) -> dict[int, str]:
    """By provider id. Nothing keeps two providers from having one name."""
    uses = Counter(names.values())
    return {pk: name if uses[name] == 1 else f"{name} #{pk}" for pk, name in names.items()}


def at_provider(model: str, provider: str) -> str:
    return f"{model} ({provider})" if provider else model
