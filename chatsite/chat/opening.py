"""The transaction that starts a reply: hold the budget, open the Charge, store the message."""

from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from chatsite import database
from chatsite.accounts.identity import Caller
from chatsite.catalog.pricing import wait_for_refresh
from chatsite.chat import budget_notices
from chatsite.chat.admission import check_pace
from chatsite.chat.models import Chat
from chatsite.chat.planning import ChatExists, NewTurn, TurnPlan, plan_turn
from chatsite.chat.refusals import Refusal
from chatsite.ledger import rows
from chatsite.ledger.budgets import Spender
from chatsite.ledger.models import Charge, ChatSession, Status
from chatsite.ledger.policy import current_policy
from chatsite.metering.heartbeat import WORKER_ID
from chatsite.metering.holds import OverBudget, open_charge


class OutdatedPlan(Exception):
    """The chat, a model or a budget has changed since the plan was made. Plan again."""


class UnpricedRefusal(Refusal):
    """A budget has no room for the message at the conservative price."""


async def open_reply(caller: Caller, asked: NewTurn) -> tuple[TurnPlan, Charge]:
    try:
        return await _plan_and_open(caller, asked)
    except UnpricedRefusal:
        # Just after a first start, the model's own price is still on its way.
        await wait_for_refresh()
    return await _plan_and_open(caller, asked)


async def _plan_and_open(caller: Caller, asked: NewTurn) -> tuple[TurnPlan, Charge]:
    """A chat is loaded on a reading thread. A new one has nothing to load, and is spared that trip."""
    may_be_new = not (asked.after or asked.redo or asked.extend)
    while True:
        try:
            if may_be_new:
                return await database.run(_open_new_chat, caller, asked)
            plan = await database.read(plan_turn, caller, asked)
            return plan, await database.run(open_turn, plan)
        except ChatExists:
            may_be_new = False
        except OutdatedPlan:
            continue


def _open_new_chat(caller: Caller, asked: NewTurn) -> tuple[TurnPlan, Charge]:
    return (plan := plan_turn(caller, asked, only_if_new=True)), open_turn(plan)


@transaction.atomic
def open_turn(plan: TurnPlan) -> Charge:
    policy, model, built = current_policy(lock=True), plan.model, plan.context
    if policy.revision != plan.policy.revision:
        raise OutdatedPlan
    visitor = plan.visitor or plan.caller.visitor()
    (_create_chat if plan.is_new_chat else _advance_chat)(plan, visitor.pk)
    check_pace(visitor.pk, plan.caller.address)
    spender = Spender(visitor.pk, plan.caller.address, plan.chat.pk, model.pretend)
    try:
        charge = open_charge(policy, model, spender, built.size, built.output_cap, WORKER_ID)
    except OverBudget as over:
        kind = Refusal if model.rates else UnpricedRefusal
        raise kind("over_budget", budget_notices.over_budget(over)) from None
    _create_turn(plan, charge)
    return charge


def _create_chat(plan: TurnPlan, visitor_id: int) -> None:
    chat = plan.chat
    try:
        rows.insert(ChatSession(id=chat.pk, visitor_id=visitor_id))
    except IntegrityError:
        raise OutdatedPlan from None
    chat.visitor_id, chat.leaf = visitor_id, plan.turn.key
    chat.save(force_insert=True)


def _advance_chat(plan: TurnPlan, visitor_id: int) -> None:
    chat = plan.chat
    unchanged = Chat.objects.filter(
        pk=chat.pk, visitor=visitor_id, leaf=chat.leaf, updated_at=chat.updated_at
    )
    choices = {name: getattr(chat, name) for name in ("model_id", "system_prompt", "max_output_tokens")}
    if not unchanged.update(leaf=plan.turn.key, updated_at=timezone.now(), **choices):
        raise OutdatedPlan


def _create_turn(plan: TurnPlan, charge: Charge) -> None:
    turn, built = plan.turn, plan.context
    turn.charge_id, turn.created_at, turn.status = charge.pk, charge.created_at, Status.STREAMING
    turn.model_name, turn.parameters = charge.model_name, {"max_output_tokens": charge.output_cap}
    turn.trimmed, turn.was_capped = built.trimmed, charge.output_cap < built.output_cap
    try:
        turn.save(force_insert=True)
    except IntegrityError:
        raise Refusal("id_in_use", _("That message id was already used in another chat.")) from None
