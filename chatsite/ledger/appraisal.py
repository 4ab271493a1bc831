"""Decides a charge's cost, basis and ceiling from what is known of its call. Writes nothing."""

from chatsite.ledger.models import Basis, Charge, Interruption
from chatsite.money import LARGEST_AMOUNT, UNITS_PER_USD, to_units
from chatsite.upstream.events import USD, Usage

_MOST_TOKENS = 2**31 - 1


def appraise_unbilled(charge: Charge) -> None:
    """A request that was never sent, or was refused, costs exactly nothing."""
    charge.input_tokens = charge.output_tokens = charge.cost = charge.counted = 0
    charge.basis, charge.ceiling = Basis.COMPUTED, None


def appraise(charge: Charge, usage: Usage | None, *, is_final: bool, firm: Basis = Basis.REPORTED) -> None:
    """`firm` is the basis that the provider's own final figure earns."""
    usage = usage or Usage()
    has_counts = usage.input_tokens is not None and usage.output_tokens is not None
    _take_counts(charge, usage, is_final=is_final)
    charge.has_final_usage = is_final and has_counts
    charge.raw_usage = usage.raw or charge.raw_usage
    figure = to_units(usage.cost) if usage.cost is not None and usage.cost <= LARGEST_AMOUNT else None
    if is_final and figure is not None:
        charge.provider_cost, charge.provider_unit = figure, usage.unit
        charge.basis = Basis.ESTIMATED if usage.cost_is_estimate else firm
    else:
        charge.basis = Basis.UNKNOWN
    running_cost = figure if figure and usage.unit == USD else 0
    price(charge, at_least=running_cost, counts_are_firm=not usage.cost_is_estimate)


def price(charge: Charge, *, at_least: int = 0, counts_are_firm: bool = True) -> None:
    """Turn the provider's figure or the token counts into dollars, on the charge's own terms."""
    rates = charge.rates
    charge.cost = _provider_dollars(charge)
    if charge.cost is None and rates:
        charge.cost = max(at_least, rates.cost(usage_of(charge)))
        is_firm = charge.has_final_usage and counts_are_firm and rates.is_firm
        charge.basis = Basis.COMPUTED if is_firm else Basis.ESTIMATED
    is_cut = not charge.has_final_usage and charge.provider_cost is None
    charge.ceiling = max(charge.hold, charge.cost or at_least) if is_cut else None
    charge.counted = _counted(charge)


def usage_of(charge: Charge) -> Usage:
    return Usage(
        input_tokens=charge.input_tokens,
        output_tokens=charge.output_tokens,
        cached_tokens=charge.cached_tokens,
        cache_write_tokens=charge.cache_write_tokens,
        reasoning_tokens=charge.reasoning_tokens,
    )


def cost_so_far(charge: Charge, delivered_tokens: int) -> int | None:
    """The estimate for a reply that is still streaming."""
    rates = charge.rates
    output = min(delivered_tokens, charge.output_cap)
    return rates.cost(Usage(input_tokens=charge.input_estimate, output_tokens=output)) if rates else None


def _take_counts(charge: Charge, usage: Usage, *, is_final: bool) -> None:
    # The provider counts the prompt once and for all, but its running output is only a lower bound.
    prompt, output = usage.input_tokens, usage.output_tokens
    if prompt is None or not (prompt or is_final):
        prompt = min(charge.input_estimate, charge.input_bound)
    if output is None or not is_final:
        output = max(output or 0, min(charge.delivered_tokens, charge.output_cap))
    charge.input_tokens, charge.output_tokens = min(prompt, _MOST_TOKENS), min(output, _MOST_TOKENS)
    charge.cached_tokens = _at_most(usage.cached_tokens, charge.input_tokens)
    charge.cache_write_tokens = _at_most(usage.cache_write_tokens, charge.input_tokens)
    charge.reasoning_tokens = _at_most(usage.reasoning_tokens, charge.output_tokens)


def _at_most(count: int | None, whole: int) -> int | None:
    return None if count is None else min(count, whole)


def _provider_dollars(charge: Charge) -> int | None:
    if charge.provider_cost is None or charge.provider_unit == USD:
        return charge.provider_cost
    if charge.unit_rate is None:
        return None
    return (charge.provider_cost * charge.unit_rate + UNITS_PER_USD // 2) // UNITS_PER_USD


def _counted(charge: Charge) -> int:
    if charge.cost is None:
        return charge.ceiling or charge.hold
    # After a crash we no longer know how much was delivered.
    if charge.ceiling is None or (charge.bills_only_delivered and charge.cause != Interruption.CRASH):
        return charge.cost
    return charge.ceiling
