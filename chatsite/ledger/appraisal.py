"""Decides a charge's cost, basis and ceiling from what is known of its call. Writes nothing."""

from chatsite.catalog.rates import PriceSource, Rates
from chatsite.ledger.models import Basis, Charge, Interruption, Lookup, Status
from chatsite.ledger.policy import current_policy
from chatsite.money import LARGEST_AMOUNT, UNITS_PER_USD, to_units
from chatsite.upstream.events import USD, Usage
from chatsite.upstream.values import MOST_TOKENS, at_most

# What a guessed price can miss: a rise since it was learnt, or a tier that it does not know.
GUESS_MARGIN = 2
_MOST_MONEY = to_units(LARGEST_AMOUNT)


def with_margin(rates: Rates) -> Rates:
    """The rates to make a hold or a ceiling from."""
    return rates.times(GUESS_MARGIN) if rates.source in (PriceSource.LIBRARY, PriceSource.FITTED) else rates


def appraise_unbilled(charge: Charge) -> None:
    """A request that was never sent, or was refused, costs exactly nothing."""
    charge.input_tokens = charge.output_tokens = charge.cost = charge.counted = charge.likely = 0
    charge.basis, charge.ceiling = Basis.COMPUTED, None


def appraise(charge: Charge, usage: Usage | None, *, is_final: bool, likely_output: int = 0) -> None:
    """`likely_output` is the tokens billed, if that is thought to be more than were delivered."""
    usage = usage or Usage()
    _take_counts(charge, usage, max(likely_output, charge.delivered_tokens), is_final=is_final)
    charge.has_final_usage = is_final and None not in (usage.input_tokens, usage.output_tokens)
    charge.is_providers_estimate = usage.cost_is_estimate
    charge.raw_usage = usage.raw or charge.raw_usage
    figure = to_units(usage.cost) if usage.cost is not None and usage.cost <= LARGEST_AMOUNT else None
    if is_final and figure is not None:
        charge.provider_cost, charge.provider_unit = figure, usage.unit
    price(charge, at_least=in_dollars(figure, usage.unit, charge.unit_rate) or 0)


def price(charge: Charge, *, at_least: int = 0) -> None:
    """Turn the provider's figure or the counts into dollars, on the charge's own terms.

    `at_least` is the provider's running figure.
    """
    rates = charge.rates
    charge.cost = in_dollars(charge.provider_cost, charge.provider_unit, charge.unit_rate)
    if charge.provider_cost is not None:
        # With no rate it stays in the provider's unit: dollars from a token price would not be the bill.
        firm = Basis.SETTLED if charge.lookup == Lookup.DONE else Basis.REPORTED
        charge.basis = Basis.ESTIMATED if charge.is_providers_estimate else firm
    elif charge.output_bound == 0:
        # The provider failed before it wrote anything, which it is unlikely to bill.
        charge.cost, charge.basis = 0, Basis.ESTIMATED
    elif rates:
        usage, at = usage_of(charge), charge.created_at
        charge.cost = min(max(at_least, rates.cost(usage, at)), _MOST_MONEY)
        is_firm = charge.has_final_usage and rates.is_firm_for(usage, at) and not charge.is_providers_estimate
        charge.basis = Basis.COMPUTED if is_firm else Basis.ESTIMATED
    else:
        charge.cost, charge.basis = (at_least, Basis.ESTIMATED) if at_least else (None, Basis.UNKNOWN)
    _count(charge)


def in_dollars(figure: int | None, unit: str, unit_rate: int | None) -> int | None:
    if figure is None or unit == USD:
        return figure
    if unit_rate is None:
        return None
    return min((figure * unit_rate + UNITS_PER_USD // 2) // UNITS_PER_USD, _MOST_MONEY)


def usage_of(charge: Charge) -> Usage:
    return Usage(
        input_tokens=charge.input_tokens,
        output_tokens=charge.output_tokens,
        cached_tokens=charge.cached_tokens,
        cache_write_tokens=charge.cache_write_tokens,
        reasoning_tokens=charge.reasoning_tokens,
        raw=charge.raw_usage or {},
    )


def cost_so_far(charge: Charge, delivered_tokens: int) -> int | None:
    """The estimate for a reply that is still streaming."""
    rates = charge.rates
    output = min(delivered_tokens, charge.most_output)
    return rates.cost(Usage(charge.input_estimate, output), charge.created_at) if rates else None


def _take_counts(charge: Charge, usage: Usage, our_output: int, *, is_final: bool) -> None:
    # The provider counts the prompt once and for all, but its running output is only a lower bound.
    prompt, output = usage.input_tokens, usage.output_tokens
    if prompt is None or not (prompt or is_final):
        prompt = min(charge.input_estimate, charge.input_bound)
    if output is None or not is_final:
        output = max(output or 0, min(our_output, charge.most_output))
    charge.input_tokens, charge.output_tokens = min(prompt, MOST_TOKENS), min(output, MOST_TOKENS)
    charge.cached_tokens = at_most(usage.cached_tokens, charge.input_tokens)
    charge.cache_write_tokens = at_most(usage.cache_write_tokens, charge.input_tokens)
    charge.reasoning_tokens = at_most(usage.reasoning_tokens, charge.output_tokens)


def _count(charge: Charge) -> None:
    """Sets the ceiling, and the two figures that budgets count."""
    has_last_word = charge.has_final_usage or charge.provider_cost is not None
    if charge.cost is not None and has_last_word:
        charge.ceiling, charge.likely, charge.counted = None, charge.cost, charge.cost
        if (
            charge.provider_cost is None
            and (rates := charge.rates)
            and not (rates.is_certain or charge.is_released)
        ):
            # Any of the model's hosts may have answered.
            most = rates.bound(charge.input_tokens or 0, charge.output_tokens or 0)
            charge.counted = min(max(charge.cost, most), _MOST_MONEY)
        return
    rates = charge.rates or current_policy().fallback
    by_counts = min(rates.cost(usage_of(charge), charge.created_at), _MOST_MONEY)
    likely = by_counts if charge.cost is None else charge.cost
    most = max(likely, with_margin(rates).bound(charge.input_bound, charge.most_output))
    charge.ceiling, charge.likely = None if has_last_word else most, likely
    is_sure = charge.has_final_usage or charge.is_released or _is_billed_as_delivered(charge)
    charge.counted = likely if is_sure else most


def _is_billed_as_delivered(charge: Charge) -> bool:
    # After a crash, or an error from a proxy on the way, we do not know how much the provider delivered.
    is_blind = charge.cause == Interruption.CRASH or (
        charge.status == Status.FAILED and not charge.generation_id
    )
    return charge.bills_only_delivered and not is_blind
