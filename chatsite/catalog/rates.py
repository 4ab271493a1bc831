"""What tokens cost at a model's prices."""

from dataclasses import dataclass

from django.db import models

from chatsite.upstream.events import Usage

MILLION = 1_000_000


class PriceSource(models.TextChoices):
    """In order of preference."""

    OPERATOR = "operator", "set by the operator"
    LISTED = "listed", "the provider's model list"
    LIBRARY = "library", "genai-prices"
    FITTED = "fitted", "fitted to reported charges"


@dataclass(frozen=True)
class Rates:
    """Money per million tokens, and per request. A missing special rate means the ordinary one."""

    source: str
    input: int
    output: int
    cached_input: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None
    request: int | None = None

    @property
    def is_firm(self) -> bool:
        return self.source in (PriceSource.OPERATOR, PriceSource.LISTED)

    def cost(self, usage: Usage) -> int:
        prompt, output = usage.input_tokens or 0, usage.output_tokens or 0
        cached = min(usage.cached_tokens or 0, prompt)
        written = min(usage.cache_write_tokens or 0, prompt - cached)
        reasoning = min(usage.reasoning_tokens or 0, output)
        millionths = (
            (prompt - cached - written) * self.input
            + cached * _either(self.cached_input, self.input)
            + written * _either(self.cache_write, self.input)
            + (output - reasoning) * self.output
            + reasoning * _either(self.reasoning, self.output)
        )
        return (millionths + MILLION // 2) // MILLION + (self.request or 0)

    def bound(self, input_tokens: int, output_tokens: int) -> int:
        """The most that this many tokens can cost, whichever kind they turn out to be."""
        dearest_input = max(self.input, self.cached_input or 0, self.cache_write or 0)
        dearest_output = max(self.output, self.reasoning or 0)
        millionths = input_tokens * dearest_input + output_tokens * dearest_output
        return -(-millionths // MILLION) + (self.request or 0)


def _either(special: int | None, ordinary: int) -> int:
    return ordinary if special is None else special
