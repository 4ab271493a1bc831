"""The transaction that starts a reply: store the message, hold the budget, open the Charge."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from chatsite import rows
from chatsite.accounts.identity import Caller
from chatsite.accounts.models import Visitor
from chatsite.catalog.available import AvailableModel
from chatsite.chat import context, limits, notices
from chatsite.chat.context import Context, Exchange
from chatsite.chat.models import TITLE_LENGTH, Chat, Turn
from chatsite.config import Access
from chatsite.ledger.budgets import Spender
from chatsite.ledger.charges import OverBudget, open_charge
from chatsite.ledger.models import Charge, ChatSession, Status
from chatsite.ledger.policy import SpendingPolicy, current_policy
from chatsite.live.frames import NewTurn, Refusal
from chatsite.metering.heartbeat import WORKER_ID

_TITLE_CHARACTERS = 60


@dataclass(frozen=True, slots=True)
class Opened:
    title: str
    turn: Turn
    charge: Charge
    model: AvailableModel
    context: Context


class AlreadySent(Exception):
    """This id has its reply already, running or ended."""


@transaction.atomic
def open_reply(caller: Caller, order: NewTurn) -> Opened:
    policy = current_policy(lock=True)
    visitor = _admitted(caller)
    session = rows.first(ChatSession, id=order.chat)
    chat = _own_chat(session, visitor) if session else _new_chat(order, visitor)
    exchanges = context.exchanges_of(order.chat) if session else {}
    if order.id in exchanges:
        raise AlreadySent
    _check_may_start(policy, order, is_new=not session)
    if settings.CHATSITE.access is not Access.LOCAL:
        _check_pace(visitor)
        _check_address_pace(caller.address)
    model = _apply_choices(policy, chat, order)
    turn = _new_turn(order, chat, exchanges)
    built = _context(model, chat, context.branch(exchanges, turn.parent), turn)
    if not session:
        rows.insert(ChatSession(id=order.chat, visitor_id=visitor.pk))
    spender = Spender(visitor.pk, caller.address, order.chat, model.pretend)
    try:
        charge = open_charge(policy, model, spender, built.prompt, built.output_cap, WORKER_ID)
    except OverBudget as over:
        raise Refusal("over_budget", notices.over_budget(over.standing)) from None
    turn.charge_id, chat.updated_at = charge.pk, charge.created_at
    turn.trimmed, turn.was_capped = built.trimmed, charge.output_cap < built.output_cap
    _save(chat, turn, is_new=not session)
    return Opened(chat.title, turn, charge, model, built)


def signed_out() -> Refusal:
    return Refusal("signed_out", _("You are signed out. Sign in to carry on."))


def not_yours() -> Refusal:
    return Refusal("not_your_chat", _("That chat belongs to someone else."))


def _admitted(caller: Caller) -> Visitor:
    if not caller.is_current():
        raise signed_out()
    visitor = rows.first(Visitor, key=caller.key) or rows.insert(
        Visitor(key=caller.key, user_id=caller.user_id)
    )
    if visitor.is_blocked:
        raise Refusal("blocked", _("The operator has blocked you from sending messages."))
    return visitor


def _own_chat(session: ChatSession, visitor: Visitor) -> Chat:
    if session.visitor_id != visitor.pk:
        raise not_yours()
    if chat := rows.first(Chat, session=session.pk):
        return chat
    raise Refusal("chat_deleted", _("That chat was deleted. Start a new one."))


def _new_chat(order: NewTurn, visitor: Visitor) -> Chat:
    first_line = order.text.strip()[:1000].partition("\n")[0]
    title = Truncator(" ".join(first_line.split())).chars(_TITLE_CHARACTERS)[:TITLE_LENGTH]
    is_local = settings.CHATSITE.access is Access.LOCAL
    return Chat(session_id=order.chat, visitor_id=visitor.pk, title=title, is_local=is_local)


def _check_may_start(policy: SpendingPolicy, order: NewTurn, *, is_new: bool) -> None:
    if policy.is_paused:
        raise Refusal("paused", _("The operator has paused all spending. Try again later."))
    if rows.exists(Turn, key=order.id):
        raise Refusal("id_in_use", _("That message id was already used in another chat."))
    if not is_new and rows.exists(Charge, session=order.chat, status=Status.STREAMING):
        raise Refusal("busy", _("A reply is still running in this chat. Stop it or wait for it to end."))


def _check_pace(visitor: Visitor) -> None:
    now = timezone.now()
    oldest_running = now - timedelta(seconds=settings.CHATSITE.stream_deadline + 60)
    recent = rows.values(Charge, ("created_at", "status"), visitor=visitor.pk, created_at__gte=oldest_running)
    if sum(status == Status.STREAMING for _at, status in recent) >= limits.REPLIES_AT_ONCE:
        message = _("You already have %(limit)s replies running. Stop one or wait for it to end.")
        raise Refusal("too_many_replies", message % {"limit": limits.REPLIES_AT_ONCE})
    if sum(now - at < timedelta(minutes=1) for at, _status in recent) >= limits.MESSAGES_PER_MINUTE:
        message = _("You can send %(limit)s messages a minute. Wait a moment and try again.")
        raise Refusal("too_many_messages", message % {"limit": limits.MESSAGES_PER_MINUTE})


def _check_address_pace(address: str) -> None:
    """Cookies are free, and a message that costs nothing still takes space."""
    since = timezone.now() - timedelta(minutes=1)
    recent = rows.values(Charge, ("id",), address=address, created_at__gte=since) if address else []
    if len(recent) >= limits.MESSAGES_PER_ADDRESS:
        message = _("Your network address can send %(limit)s messages a minute. Wait a moment and try again.")
        raise Refusal("too_many_messages", message % {"limit": limits.MESSAGES_PER_ADDRESS})


def _apply_choices(policy: SpendingPolicy, chat: Chat, order: NewTurn) -> AvailableModel:
    """In a frame, 0 goes back to the default."""
    if order.model is not None:
        chat.model_id = order.model or None
    if order.system is not None:
        chat.system_prompt = order.system
    if order.max_tokens is not None:
        chat.max_output_tokens = order.max_tokens or None
    if model := policy.model(chat.model_id):
        return model
    if chat.model_id:
        raise Refusal("no_model", _("That model is not available now. Choose another."))
    raise Refusal("no_model", _("No model is available. The operator needs to enable one."))


def _new_turn(order: NewTurn, chat: Chat, exchanges: dict[UUID, Exchange]) -> Turn:
    turn = Turn(key=order.id, chat_id=order.chat, parent=order.after or chat.leaf, prompt=order.text)
    named = order.extend or order.redo or order.after
    if named and named not in exchanges:
        raise Refusal("no_such_turn", _("That message is not in this chat."))
    if sibling_key := order.extend or order.redo:
        sibling = exchanges[sibling_key]
        turn.parent = sibling.parent
        if order.extend or not order.text.strip():
            turn.prompt = sibling.prompt
        if order.extend:
            turn.answer, turn.inherited = sibling.answer, len(sibling.answer)
    return turn


def _context(model: AvailableModel, chat: Chat, history: list[Exchange], turn: Turn) -> Context:
    cap = min(model.output_cap, chat.max_output_tokens or model.output_cap)
    try:
        return context.build(model, chat.system_prompt, history, turn.prompt, turn.answer, cap)
    except context.DoesNotFit:
        message = _("The message is too long for this model, whose window is %(window)s tokens.")
        raise Refusal("context_too_long", message % {"window": f"{model.context_window:,}"}) from None


def _save(chat: Chat, turn: Turn, *, is_new: bool) -> None:
    chat.leaf = turn.key
    if is_new:
        rows.insert(chat)
    else:
        rows.update(chat, ["leaf", "updated_at", "model", "system_prompt", "max_output_tokens"])
    rows.insert(turn)
