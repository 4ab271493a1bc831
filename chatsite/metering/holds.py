"""Works out what a call can cost, and holds that against the budgets."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from chatsite.catalog.available import AvailableModel
from chatsite.ledger import pending, rows, tokens
from chatsite.ledger.appraisal import with_margin
from chatsite.ledger.budgets import Amounts, Obstacle, Spender, Standing, add_spend, standings
from chatsite.ledger.models import Charge
from chatsite.ledger.policy import SpendingPolicy
from chatsite.upstream.events import Usage

# An answer cut shorter than this is not worth paying for its prompt.
FEWEST_OUTPUT_TOKENS = 32
# Held on top of an output cap that does not bound reasoning.
REASONING_TOKENS = 16_000
# Our token counts are estimates, so a part of the window stays free.
_USABLE_SHARE = 0.9


class OverBudget(Exception):
    def __init__(self, standing: Standing, obstacle: Obstacle, *, would_fit_shorter: bool) -> None:
        self.standing, self.obstacle, self.would_fit_shorter = standing, obstacle, would_fit_shorter


@dataclass(frozen=True, slots=True)
class PromptSize:
    text: tokens.Size
    messages: int
    most_tokens: int
    """The most that the provider can count for the messages, without its own hidden prompt."""


_SHORTEST_PROMPT = PromptSize(tokens.NO_TEXT, 1, 100)


def room_in(window: int, text: tokens.Size, messages: int, calibration: dict[str, Any]) -> int:
    """The tokens that these messages leave of a window."""
    return int(window * _USABLE_SHARE) - tokens.estimate_prompt(text, messages, calibration)


class Quote:
    """What one prompt can cost on one model. The page's forecast and the hold both come from here."""

    def __init__(self, policy: SpendingPolicy, model: AvailableModel, prompt: PromptSize) -> None:
        calibration, profile = model.calibration, model.endpoint.profile
        # A provider may turn out to add more to a prompt than its profile allows for.
        most_hidden = max(calibration.get("most_hidden", 0), profile.hidden_prompt_tokens)
        visible = tokens.estimate_prompt(prompt.text, prompt.messages, calibration)
        self.input_bound: int = prompt.most_tokens + most_hidden
        self.input_estimate = visible + tokens.hidden_prompt(calibration)
        seen = calibration.get("most_reasoning", 0)
        is_bounded = profile.cap_bounds_reasoning and not seen
        self.reasoning_bound: int = 0 if is_bounded else max(REASONING_TOKENS, 2 * seen)
        self._rates = model.rates or policy.fallback
        self._rates_to_hold = with_margin(self._rates)
        self._prompt = prompt

    def cost(self, output_tokens: int) -> int:
        return self._rates.cost(Usage(self.input_estimate, output_tokens), timezone.now())

    def hold(self, output_cap: int) -> Amounts:
        worst = self._rates_to_hold.bound(self.input_bound, output_cap + self.reasoning_bound)
        likely = self._rates.cost(Usage(self.input_estimate * 5 // 4, output_cap), timezone.now())
        return Amounts(min(likely, worst), worst)

    def affordable_cap(self, cap: int, found: list[Standing]) -> int:
        """The highest, up to `cap`, that every budget has room for. It may be 0."""

        def is_too_much(tokens: int) -> bool:
            hold = self.hold(tokens)
            return not all(standing.has_room_for(hold) for standing in found)

        return bisect_left(range(1, cap + 1), True, key=is_too_much) if found and is_too_much(cap) else cap

    def describe(self, charge: Charge, cap: int) -> None:
        """Records on the charge the request that is sent."""
        charge.input_bound, charge.input_estimate = self.input_bound, self.input_estimate
        charge.output_cap, charge.output_bound = (
            cap,
            cap + self.reasoning_bound if self.reasoning_bound else None,
        )
        charge.text_sizes = {"prompt": self._prompt.text, "messages": self._prompt.messages}
        charge.price_limit = self._rates_to_hold.price_limit(self.input_bound)


def open_charge(
    policy: SpendingPolicy, model: AvailableModel, spender: Spender, prompt: PromptSize, cap: int, worker: str
) -> Charge:
    """Lowers the output cap to what the budgets can pay. Call it with `current_policy(lock=True)`."""
    assert spender.visitor_id and spender.session_id
    now = timezone.now()
    today = timezone.localdate(now)
    quote, profile = Quote(policy, model, prompt), model.endpoint.profile
    found, fewest = standings(policy.budgets, spender, today), min(cap, FEWEST_OUTPUT_TOKENS)
    if (cap := quote.affordable_cap(cap, found)) < fewest:
        shortest = Quote(policy, model, _SHORTEST_PROMPT).hold(fewest)
        raise _over_budget(found, quote.hold(fewest), shortest, pretend=spender.pretend)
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
        hold=hold.worst,
        counted=hold.worst,
        likely=hold.likely,
        prices=vars(model.rates) if model.rates else None,
        unit_rate=model.unit_rate,
        bills_only_delivered=profile.bills_only_delivered,
        can_be_looked_up=bool(profile.lookup),
        worker=worker,
    )
    quote.describe(charge, cap)
    return rows.insert(charge)


def _over_budget(found: list[Standing], hold: Amounts, shortest: Amounts, *, pretend: bool) -> OverBudget:
    """A budget has run out only if it would refuse the shortest message with no reply running."""
    run_out = [each for each in found if each.obstacle_to(shortest) > Obstacle.RUNNING]
    for standing in run_out:
        pending.refusals.append((standing, pretend))
    # Naming an obstacle that passes sooner would promise too much.
    worst = max(found, key=lambda each: (each.obstacle_to(hold), each.resets_on))
    obstacle = worst.obstacle_to(hold)
    if obstacle is Obstacle.TOO_LARGE:
        return OverBudget(worst, obstacle, would_fit_shorter=worst.obstacle_to(shortest) < obstacle)
    return OverBudget(worst, obstacle, would_fit_shorter=not run_out)
