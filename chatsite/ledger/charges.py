"""Opens and closes charges. Callers supply the transaction."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.utils import timezone

from chatsite import rows
from chatsite.catalog.available import AvailableModel
from chatsite.ledger import pending, tokens
from chatsite.ledger.appraisal import appraise, appraise_unbilled
from chatsite.ledger.budgets import Spender, Standing, add_spend, standings
from chatsite.ledger.models import Basis, Charge, Interruption, Lookup, Status
from chatsite.ledger.policy import SpendingPolicy, current_policy
from chatsite.upstream.events import Outcome

# An answer cut shorter than this is not worth paying for its prompt.
FEWEST_OUTPUT_TOKENS = 32


class OverBudget(Exception):
    def __init__(self, standing: Standing) -> None:
        self.standing = standing


@dataclass(frozen=True, slots=True)
class Prompt:
    size: tokens.Size
    messages: int
    most_tokens: int
    """The most that the provider can count for it, its own hidden prompt included."""


@dataclass(frozen=True, slots=True)
class CallResult:
    """How a reply went, from the process that ran it."""

    status: Status
    cause: str
    outcome: Outcome
    delivered: tokens.Size = tokens.NO_TEXT
    delivered_tokens: int = 0
    first_token_ms: int | None = None
    duration_ms: int | None = None


def open_charge(
    policy: SpendingPolicy, model: AvailableModel, spender: Spender, prompt: Prompt, cap: int, worker: str
) -> Charge:
    """Hold the call's worst case, lowering its output cap to what the budgets can pay. Needs the lock."""
    assert spender.visitor_id and spender.session_id
    now = timezone.now()
    today = timezone.localdate(now)
    calibration, profile = model.calibration, model.endpoint.profile
    # A provider may turn out to add more to a prompt than its profile allows for.
    input_bound = prompt.most_tokens + max(
        0, calibration.get("most_hidden", 0) - profile.hidden_prompt_tokens
    )
    hold_for = partial(policy.rates_to_hold(model).bound, input_bound)
    cap = _affordable_cap(cap, hold_for, standings(policy.budgets, spender, today), spender)
    hold = hold_for(cap)
    add_spend(spender, today, hold, held=hold)
    visible = tokens.estimate_prompt(prompt.size, prompt.messages, calibration)
    charge = Charge(
        created_at=now,
        day=today,
        session_id=spender.session_id,
        visitor_id=spender.visitor_id,
        address=spender.address,
        model_id=model.id,
        provider_name=model.provider_name,
        model_name=model.name,
        pretend=model.pretend,
        hold=hold,
        counted=hold,
        input_bound=input_bound,
        output_cap=cap,
        input_estimate=visible + tokens.hidden_prompt(calibration),
        text_sizes={"prompt": prompt.size, "messages": prompt.messages},
        prices=vars(model.rates) if model.rates else None,
        unit_rate=model.unit_rate,
        bills_only_delivered=profile.bills_only_delivered,
        can_be_looked_up=bool(profile.lookup),
        worker=worker,
    )
    return rows.insert(charge)


def _affordable_cap(cap: int, hold_for: Callable[[int], int], found: list[Standing], spender: Spender) -> int:
    if not found or hold_for(cap) <= found[0].left:
        return cap
    least = hold_for(min(cap, FEWEST_OUTPUT_TOKENS))
    if short := [standing for standing in found if standing.left < least]:
        for standing in short:
            pending.refusals.add((standing, spender.pretend))
        # Naming one that resets sooner would promise too much.
        raise OverBudget(max(short, key=lambda standing: standing.resets_on))
    return bisect_right(range(1, cap + 1), found[0].left, key=hold_for)


@contextmanager
def revising(charge_id: int) -> Iterator[Charge]:
    """Lock a charge, let the caller change it, then save what changed and move the budgets with it."""
    charge = rows.first(Charge, lock=True, id=charge_id)
    if charge is None:
        raise Charge.DoesNotExist(charge_id)
    before = dict(vars(charge))
    yield charge
    changed = {name for name, value in vars(charge).items() if value != before[name]}
    if changed:
        if before["status"] != Status.STREAMING:
            charge.revised_at = timezone.now()
        charge.is_rolled_up = False
        rows.update(charge, sorted({*changed, "revised_at", "is_rolled_up"}))
        has_ended = before["status"] == Status.STREAMING != charge.status
        released = before["counted"] if has_ended else 0
        add_spend(Spender.of(charge), charge.day, charge.counted - before["counted"], held=-released)
        transaction.on_commit(partial(pending.note, charge))


def close_charge(charge_id: int, report: CallResult) -> Charge:
    """Safe to repeat. The owner's report replaces a crash sweep's guess, but not a settled figure."""
    with revising(charge_id) as charge:
        if charge.status == Status.STREAMING or charge.cause == Interruption.CRASH:
            _adopt_new_price(charge)
            record(charge, report)
    return charge


def _model_of(charge: Charge) -> AvailableModel | None:
    """With no id, `SpendingPolicy.offer` would give the default model."""
    return current_policy().model(charge.model_id) if charge.model_id else None


def _adopt_new_price(charge: Charge) -> None:
    """It may have become known while the reply ran."""
    model = None if charge.prices else _model_of(charge)
    if model and model.rates:
        charge.prices = vars(model.rates)


def _fewest_delivered(charge: Charge, outcome: Outcome) -> int:
    model = _model_of(charge) if outcome.deltas and not outcome.usage_is_final else None
    return tokens.fewest_in(outcome.deltas, model.calibration) if model else 0


def record(charge: Charge, report: CallResult) -> None:
    outcome = report.outcome
    charge.status, charge.cause = report.status, report.cause
    # The provider's words can quote the prompt, and must not outlive a deleted chat.
    is_deleted = Interruption.DELETED in (charge.stop_request, report.cause)
    charge.detail = outcome.failure.detail if outcome.failure and not is_deleted else ""
    charge.generation_id, charge.resolved_model = outcome.generation_id, outcome.resolved_model
    charge.first_token_ms, charge.duration_ms = report.first_token_ms, report.duration_ms
    charge.delivered_tokens = max(report.delivered_tokens, _fewest_delivered(charge, outcome))
    sizes = {"delivered": list(report.delivered), "deltas": outcome.deltas}
    charge.text_sizes = (charge.text_sizes or {}) | sizes
    if charge.lookup == Lookup.DONE:
        return
    if outcome.may_be_billed:
        appraise(charge, outcome.usage, is_final=outcome.usage_is_final)
    else:
        appraise_unbilled(charge)
    is_unsure = outcome.may_be_billed and charge.basis != Basis.REPORTED
    if is_unsure and charge.can_be_looked_up and charge.generation_id:
        charge.lookup, charge.lookup_at = Lookup.PENDING, timezone.now()
    else:
        charge.lookup, charge.lookup_at = "", None
