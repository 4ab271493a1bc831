"""Works out the most that a call can cost, and holds that against the budgets."""

from bisect import bisect_right
from dataclasses import dataclass

from django.utils import timezone

from chatsite.catalog.available import AvailableModel
from chatsite.ledger import pending, rows, tokens
from chatsite.ledger.budgets import Spender, Standing, add_spend, standings
from chatsite.ledger.models import Charge
from chatsite.ledger.policy import SpendingPolicy

# An answer cut shorter than this is not worth paying for its prompt.
FEWEST_OUTPUT_TOKENS = 32


class OverBudget(Exception):
    def __init__(self, standing: Standing) -> None:
        self.standing = standing


@dataclass(frozen=True, slots=True)
class PromptSize:
    text: tokens.Size
    messages: int
    most_tokens: int
    """The most that the provider can count for the messages, without its own hidden prompt."""


class Quote:
    """What one prompt can cost on one model. The page's forecast and the hold both come from here."""

    def __init__(self, policy: SpendingPolicy, model: AvailableModel, prompt: PromptSize) -> None:
        calibration = model.calibration
        # A provider may turn out to add more to a prompt than its profile allows for.
        most_hidden = max(calibration.get("most_hidden", 0), model.endpoint.profile.hidden_prompt_tokens)
        visible = tokens.estimate_prompt(prompt.text, prompt.messages, calibration)
        self.input_bound: int = prompt.most_tokens + most_hidden
        self.input_estimate = visible + tokens.hidden_prompt(calibration)
        self._rates = policy.rates_to_hold(model)

    def hold(self, output_cap: int) -> int:
        return self._rates.bound(self.input_bound, output_cap)


def open_charge(
    policy: SpendingPolicy, model: AvailableModel, spender: Spender, prompt: PromptSize, cap: int, worker: str
) -> Charge:
    """Lowers the output cap to what the budgets can pay. Call it with `current_policy(lock=True)`."""
    assert spender.visitor_id and spender.session_id
    now = timezone.now()
    today = timezone.localdate(now)
    quote, profile = Quote(policy, model, prompt), model.endpoint.profile
    cap = _affordable_cap(cap, quote, standings(policy.budgets, spender, today), spender)
    hold = quote.hold(cap)
    add_spend(spender, today, hold, held=hold)
    charge = Charge(
        created_at=now,
        day=today,
        session_id=spender.session_id,
        visitor_id=spender.visitor_id,
        address=spender.address,
        model_id=model.id,
        provider_id=model.provider_id,
        provider_name=model.provider_name,
        model_name=model.name,
        pretend=model.pretend,
        hold=hold,
        counted=hold,
        input_bound=quote.input_bound,
        output_cap=cap,
        input_estimate=quote.input_estimate,
        text_sizes={"prompt": prompt.text, "messages": prompt.messages},
        prices=vars(model.rates) if model.rates else None,
        unit_rate=model.unit_rate,
        bills_only_delivered=profile.bills_only_delivered,
        can_be_looked_up=bool(profile.lookup),
        worker=worker,
    )
    charge.price_limit = policy.rates_to_hold(model).price_limit(quote.input_bound)
    return rows.insert(charge)


def _affordable_cap(cap: int, quote: Quote, found: list[Standing], spender: Spender) -> int:
    if not found or quote.hold(cap) <= found[0].left:
        return cap
    least = quote.hold(min(cap, FEWEST_OUTPUT_TOKENS))
    if short := [standing for standing in found if standing.left < least]:
        for standing in short:
            pending.refusals.add((standing, spender.pretend))
        # Naming one that resets sooner would promise too much.
        raise OverBudget(max(short, key=lambda standing: standing.resets_on))
    return bisect_right(range(1, cap + 1), found[0].left, key=quote.hold)
