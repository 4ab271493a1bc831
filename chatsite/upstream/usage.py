"""Reads token counts and cost from a usage block in any provider's shape."""

from dataclasses import replace
from decimal import Decimal

from .events import Usage
from .profiles import Profile
from .values import (
    Json,
    as_amount,
    as_count,
    as_object,
    at_most,
    bounded_copy,
    dig,
    first_amount,
    first_count,
)

_TICKS_EXPONENT = -10
# No reply costs this much, and the ledger's integers must hold sums of them.
_LARGEST_COST = Decimal(1_000_000)
_OTHER_HOMES = {
    "x_groq": "x_groq.usage",
    "usageMetadata": "usageMetadata",
    "usage_metadata": "usage_metadata",
    "amazon-bedrock-invocationMetrics": "amazon-bedrock-invocationMetrics",
    "message": "message.usage",
}
_OTHER_NAMES = frozenset(_OTHER_HOMES)
_BESIDE = ("cost", "cost_usd", "cost_source", "service_tier")
_PROMPT = (
    "prompt_tokens",
    "input_tokens",
    "promptTokens",
    "inputTokens",
    "promptTokenCount",
    "prompt_token_count",
    "inputTokenCount",
    "billed_units.input_tokens",
    "prompt_eval_count",
)
_OUTPUT = (
    "completion_tokens",
    "output_tokens",
    "completionTokens",
    "outputTokens",
    "candidatesTokenCount",
    "candidates_token_count",
    "outputTokenCount",
    "billed_units.output_tokens",
    "eval_count",
)
_TOTAL = ("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")


def find_usage(frame: Json) -> Json:
    """Runs on every frame, so the common case of no usage is kept short."""
    found = as_object(frame["usage"]) if frame.get("usage") else {}
    if found and any(found.values()):
        return found
    if not _OTHER_NAMES.isdisjoint(frame):
        for path in _OTHER_HOMES.values():
            if block := as_object(dig(frame, path)):
                return block
    choices = frame.get("choices")
    if choices and type(choices) is list and type(choice := choices[0]) is dict:
        delta = choice.get("delta")
        if inner := choice.get("usage") or (type(delta) is dict and delta.get("usage")):
            found = as_object(inner) or found
    if not found and "eval_count" in frame:
        return {key: frame.get(key) for key in ("prompt_eval_count", "eval_count")}
    return found


def usage_block(frame: Json) -> Json:
    """The usage in a frame, with a cost or a service tier that stands beside it folded in."""
    return {key: frame[key] for key in _BESIDE if frame.get(key) not in (None, "")} | find_usage(frame)


def read_usage(block: Json, profile: Profile) -> Usage | None:
    """None if the block says nothing. Some proxies fill it with zeros in place of null."""
    usage = read_account(block, profile)
    if not (usage.input_tokens or usage.output_tokens or usage.cost):
        return None
    # No prompt is empty, so 0 stands for a count that this block does not carry.
    return replace(usage, input_tokens=usage.input_tokens or None)


def updated(earlier: Usage, later: Usage, *, text_came_between: bool) -> Usage:
    """The later block wins, and what it leaves out or zeroes stands, unless more text has outdated it."""
    names = ["input_tokens", "cached_tokens", "cache_write_tokens"]
    if not text_came_between:
        names += ["output_tokens", "reasoning_tokens"]
    kept = {
        name: getattr(earlier, name) for name in names if getattr(earlier, name) and not getattr(later, name)
    }
    if earlier.cost and not later.cost and not text_came_between:
        kept |= {"cost": earlier.cost, "unit": earlier.unit, "cost_is_estimate": earlier.cost_is_estimate}
    given = {key: value for key, value in later.raw.items() if value or key not in earlier.raw}
    return replace(later, raw=bounded_copy(earlier.raw | given), **kept)


def read_account(block: Json, profile: Profile) -> Usage:
    return _with_cost(_read_counts(block), block, profile)


def _read_counts(block: Json) -> Usage:
    prompt, output, total = _prompt(block), _first_nonzero(block, *_OUTPUT), first_count(block, *_TOTAL)
    if not prompt and output and total and total > output:
        prompt = total - output
    if prompt and total is not None and total > prompt:
        # xAI and Gemini bill reasoning but leave it out of `completion_tokens`.
        output = max(output or 0, total - prompt)
    cached = _first_nonzero(
        block,
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "input_tokens_details.cache_read_input_tokens",
        "prompt_cache_hit_tokens",
        "cached_tokens",
        "cache_read_input_tokens",
        "cachedContentTokenCount",
        "cached_content_token_count",
    )
    written = _first_nonzero(
        block,
        "prompt_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_write_tokens",
        "input_tokens_details.cache_creation_input_tokens",
        "cache_creation_input_tokens",
    )
    reasoning = first_count(
        block,
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "reasoning_tokens",
        "thoughtsTokenCount",
        "thoughts_token_count",
    )
    cached = at_most(cached, prompt)
    return Usage(
        input_tokens=prompt,
        output_tokens=output,
        cached_tokens=cached,
        cache_write_tokens=at_most(written, None if prompt is None else prompt - (cached or 0)),
        reasoning_tokens=at_most(reasoning, output),
        raw=bounded_copy(block),
    )


def _prompt(block: Json) -> int | None:
    prompt = _first_nonzero(block, *_PROMPT)
    if prompt is None or first_count(block, "prompt_tokens") or "input_tokens_details" in block:
        return prompt
    # In Anthropic's own shape, `input_tokens` leaves out what was read from the cache or written to it.
    apart = ("cache_read_input_tokens", "cache_creation_input_tokens")
    return as_count(prompt + sum(first_count(block, name) or 0 for name in apart))


def _first_nonzero(block: Json, *paths: str) -> int | None:
    """Relays send one count under several names, and fill only one of them."""
    counts = [count for path in paths if (count := first_count(block, path)) is not None]
    return next(filter(None, counts), 0) if counts else None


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
    is_unknown = (priced.cost or 0) > _LARGEST_COST or (profile.zero_cost_is_unknown and not priced.cost)
    return usage if is_unknown else priced


def _named_dollars(block: Json) -> Decimal | None:
    """A cost whose field says that it is dollars. In ticks and in Perplexity's object, 0 means unknown."""
    if ticks := as_amount(block.get("cost_in_usd_ticks")):
        return ticks.scaleb(_TICKS_EXPONENT)
    return first_amount(block, "cost.total_cost") or first_amount(block, "cost_usd", "cost.usd")


def _own_key_cost(block: Json) -> Decimal:
    """With the operator's own key at OpenRouter, `cost` is only the fee and the vendor bills the rest."""
    vendor_cost = first_amount(block, "cost_details.upstream_inference_cost", "upstream_inference_cost")
    return vendor_cost if vendor_cost and block.get("is_byok") is True else Decimal(0)
