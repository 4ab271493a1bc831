"""Reads token counts and cost from a usage block in any provider's shape."""

from dataclasses import replace
from decimal import Decimal

from .events import Usage
from .profiles import Profile
from .values import Json, as_amount, as_object, bounded_copy, dig, first_amount, first_count

_TICKS_EXPONENT = -10
# No reply costs this much, and the ledger's integers must hold sums of them.
_LARGEST_COST = Decimal(1_000_000)


def usage_block(frame: Json) -> Json:
    """The usage in a frame, with a cost that stands beside it folded in."""
    block = as_object(frame.get("usage") or dig(frame, "x_groq.usage"))
    beside = {key: frame[key] for key in ("cost", "cost_usd", "cost_source") if frame.get(key) is not None}
    return beside | block


def read_usage(block: Json, profile: Profile) -> Usage | None:
    """None if the block says nothing. Some proxies fill it with zeros in place of null."""
    usage = read_account(block, profile)
    return usage if usage.input_tokens or usage.output_tokens or usage.cost else None


def read_account(block: Json, profile: Profile) -> Usage:
    return _with_cost(_read_counts(block), block, profile)


def _read_counts(block: Json) -> Usage:
    prompt = first_count(block, "prompt_tokens", "input_tokens")
    output = first_count(block, "completion_tokens", "output_tokens")
    total = first_count(block, "total_tokens")
    if prompt and total is not None and total > prompt:
        # xAI and Gemini bill reasoning but leave it out of `completion_tokens`.
        output = max(output or 0, total - prompt)
    cached = first_count(
        block,
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "prompt_cache_hit_tokens",
        "cached_tokens",
        "cache_read_input_tokens",
    )
    written = first_count(
        block,
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "cache_creation_input_tokens",
    )
    reasoning = first_count(
        block,
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "reasoning_tokens",
    )
    cached = _at_most(cached, prompt)
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=_at_most(written, None if prompt is None else prompt - (cached or 0)),
        reasoning_tokens=_at_most(reasoning, output),
        raw=bounded_copy(block),
    )


def _at_most(part: int | None, whole: int | None) -> int | None:
    return part if part is None or whole is None else min(part, whole)


def _with_cost(usage: Usage, block: Json, profile: Profile) -> Usage:
    if profile.cost == "ignore":
        return usage
    is_estimate = block.get("cost_source") == "estimated"
    if (dollars := _named_dollars(block)) is not None:
        priced = replace(usage, cost=dollars, cost_is_estimate=is_estimate)
    elif (bare := as_amount(block.get("cost"))) is not None:
        priced = replace(usage, cost=bare + _own_key_cost(block), cost_is_estimate=is_estimate)
        if profile.cost == "own_unit" or (profile.cost == "auto" and "cost_source" in block):
            priced = replace(priced, unit=profile.cost_unit)
    else:
        estimate = as_amount(block.get("estimated_cost"))
        priced = replace(usage, cost=estimate, cost_is_estimate=estimate is not None)
    return usage if (priced.cost or 0) > _LARGEST_COST else priced


def _named_dollars(block: Json) -> Decimal | None:
    """A cost whose field says that it is dollars. In ticks and in Perplexity's object, 0 means unknown."""
    if ticks := as_amount(block.get("cost_in_usd_ticks")):
        return ticks.scaleb(_TICKS_EXPONENT)
    return first_amount(block, "cost.total_cost") or first_amount(block, "cost_usd", "cost.usd")


def _own_key_cost(block: Json) -> Decimal:
    """With the operator's own key at OpenRouter, `cost` is only the fee and the vendor bills the rest."""
    vendor_cost = first_amount(block, "cost_details.upstream_inference_cost", "upstream_inference_cost")
    return vendor_cost if vendor_cost and block.get("is_byok") is True else Decimal(0)
