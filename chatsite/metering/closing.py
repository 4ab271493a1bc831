"""Closes a charge, which releases its hold: on its call's result, or on its last checkpoint."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import transaction
from django.utils import timezone

from chatsite import database
from chatsite.catalog.available import AvailableModel
from chatsite.ledger import tokens
from chatsite.ledger.appraisal import appraise, appraise_unbilled
from chatsite.ledger.charges import revising
from chatsite.ledger.models import Basis, Charge, Interruption, Lookup, Status
from chatsite.ledger.policy import current_policy
from chatsite.metering import lengths
from chatsite.metering.holds import PromptSize, Quote
from chatsite.metering.signals import charge_ended, charge_orphaned
from chatsite.upstream.events import Cause, Outcome

logger = logging.getLogger(__name__)

# Failures after which the provider may still have been writing.
_HANG_UPS = (Cause.TIMEOUT, Cause.TOO_LARGE)


@dataclass(frozen=True, slots=True)
class CallResult:
    status: Status
    cause: str
    outcome: Outcome
    delivered: tokens.Size = tokens.NO_TEXT
    delivered_tokens: int = 0
    first_token_ms: int | None = None
    duration_ms: int | None = None
    writing: lengths.Writing = lengths.NO_WRITING
    resent: tuple[PromptSize, int] | None = None
    """The prompt and the output cap, if the provider's window made us send less than was held for."""


def close_with_text(charge_id: int, result: CallResult, store_text: Callable[[Charge], None]) -> Charge:
    """Words and money commit together. Words that cannot be stored must not take the cost with them."""
    try:
        with transaction.atomic():
            store_text(charge := close_charge(charge_id, result))
    except database.OUTAGES:
        raise
    except Exception:
        logger.exception("Could not store the text of charge %s", charge_id)
        with transaction.atomic():
            charge_orphaned.send(Charge, charge=(charge := close_charge(charge_id, result)))
    return charge


def close_charge(charge_id: int, result: CallResult) -> Charge:
    """Safe to repeat. The call's result replaces a crash sweep's guess, but not a settled figure."""
    with revising(charge_id) as charge:
        if charge.status == Status.STREAMING or charge.cause == Interruption.CRASH:
            _record(charge, result)
    return charge


@transaction.atomic
def close_ownerless(charge_id: int, *, may_be_billed: bool = True) -> None:
    """Fails a charge that nothing runs any more, keeping what its last checkpoint recorded."""
    with revising(charge_id) as charge:
        if charge.status != Status.STREAMING:
            return
        outcome = Outcome(may_be_billed=may_be_billed, generation_id=charge.generation_id)
        delivered = charge.delivered_tokens
        _record(charge, CallResult(Status.FAILED, Interruption.CRASH, outcome, delivered_tokens=delivered))
    logger.warning("Closed charge %s, which nothing was running any more", charge_id)
    charge_orphaned.send(Charge, charge=charge)
    transaction.on_commit(partial(charge_ended.send, Charge, charge=charge))


def _model_of(charge: Charge) -> AvailableModel | None:
    """With no id, the policy would give the default model."""
    return current_policy().model(charge.model_id) if charge.model_id else None


def _likely_output(charge: Charge, result: CallResult, model: AvailableModel) -> int:
    """For a call that we hung up on: the bill goes on until the provider notices, if it ever does."""
    profile, usage = model.endpoint.profile, result.outcome.usage
    seen = max(charge.delivered_tokens, (usage and usage.output_tokens) or 0)
    past = lengths.past_replies(model.id)
    charge.bills_after_stop = not profile.disconnect_stops_bill
    if charge.bills_after_stop:
        return lengths.whole_reply(past, seen, charge.most_output)
    return lengths.until_cancelled(past, charge, seen, result.writing, profile.cancel_lag_ms / 1000)


def _appraise(charge: Charge, result: CallResult, model: AvailableModel | None) -> None:
    outcome, failure = result.outcome, result.outcome.failure
    if not outcome.may_be_billed:
        appraise_unbilled(charge)
        return
    if outcome.failed_before_output:
        charge.output_bound = 0
    we_hung_up = not outcome.ending or (
        failure and failure.cause in _HANG_UPS and charge.first_token_ms is not None
    )
    is_open_ended = we_hung_up and not (outcome.usage_is_final or charge.bills_only_delivered)
    likely_output = _likely_output(charge, result, model) if model and is_open_ended else 0
    if result.status == Status.TRUNCATED:
        likely_output = charge.output_cap
    appraise(charge, outcome.usage, is_final=outcome.usage_is_final, likely_output=likely_output)


def _record(charge: Charge, result: CallResult) -> None:
    outcome = result.outcome
    is_plain = charge.prices and outcome.usage_is_final and not result.resent
    model = None if is_plain else _model_of(charge)
    if model and model.rates and not charge.prices:
        # It became known while the reply ran.
        charge.prices = vars(model.rates)
    if model and result.resent:
        prompt, cap = result.resent
        Quote(current_policy(), model, prompt).describe(charge, cap)
    charge.status, charge.cause = result.status, result.cause
    # The provider's words can quote the prompt, and must not outlive a deleted chat.
    is_deleted = Interruption.DELETED in (charge.stop_request, result.cause)
    charge.detail = outcome.failure.detail if outcome.failure and not is_deleted else ""
    charge.generation_id, charge.resolved_model = outcome.generation_id, outcome.resolved_model
    charge.first_token_ms, charge.duration_ms = result.first_token_ms, result.duration_ms
    fewest = tokens.fewest_in(outcome.deltas, model.calibration) if model else 0
    charge.delivered_tokens = max(result.delivered_tokens, fewest)
    sizes = {"delivered": list(result.delivered), "deltas": outcome.deltas}
    charge.text_sizes = (charge.text_sizes or {}) | sizes
    if charge.lookup == Lookup.DONE:
        return
    _appraise(charge, result, model)
    is_unsure = outcome.may_be_billed and charge.basis != Basis.REPORTED
    if is_unsure and charge.can_be_looked_up and charge.generation_id:
        charge.lookup, charge.lookup_at = Lookup.PENDING, timezone.now()
    else:
        charge.lookup, charge.lookup_at = "", None
