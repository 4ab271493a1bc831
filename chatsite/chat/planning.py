"""Works out what a message would send upstream. It only reads, and takes no lock."""

from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.utils.text import Truncator
from django.utils.translation import gettext as _

from chatsite.accounts.identity import Caller
from chatsite.accounts.models import Visitor
from chatsite.catalog.available import AvailableModel
from chatsite.chat import context
from chatsite.chat.admission import admitted_visitor
from chatsite.chat.context import Context, Exchange
from chatsite.chat.models import TITLE_LENGTH, Chat, Turn
from chatsite.chat.refusals import Refusal, not_yours
from chatsite.config import Access
from chatsite.ledger import rows
from chatsite.ledger.models import ChatSession, Status
from chatsite.ledger.policy import SpendingPolicy, current_policy

_TITLE_CHARACTERS = 60


@dataclass(frozen=True, slots=True)
class NewTurn:
    """What a visitor asks for. A choice that is None leaves the chat's own as it is."""

    chat: UUID
    id: UUID
    text: str
    after: UUID | None = None
    redo: UUID | None = None
    extend: UUID | None = None
    model: int | None = None
    system: str | None = None
    max_tokens: int | None = None


@dataclass(frozen=True, slots=True)
class TurnPlan:
    caller: Caller
    visitor: Visitor | None
    policy: SpendingPolicy
    chat: Chat
    is_new_chat: bool
    turn: Turn
    model: AvailableModel
    context: Context


class AlreadySent(Exception):
    """This id has its reply already, running or ended."""


class ChatExists(Exception):
    pass


def plan_turn(caller: Caller, asked: NewTurn, *, only_if_new: bool = False) -> TurnPlan:
    policy = current_policy()
    # In this order, since a first message from another tab creates both at once.
    session = rows.first(ChatSession, id=asked.chat)
    if session and only_if_new:
        raise ChatExists
    visitor = admitted_visitor(caller)
    chat = _own_chat(session, visitor) if session else _new_chat(asked)
    exchanges = context.exchanges_of(asked.chat) if session else {}
    if asked.id in exchanges:
        raise AlreadySent
    if policy.is_paused:
        raise Refusal("paused", _("The operator has paused all spending. Try again later."))
    _check_not_busy(exchanges)
    model = _apply_choices(policy, chat, asked)
    turn = _new_turn(asked, chat, exchanges)
    history = context.branch(exchanges, turn.parent)
    built = context.build(
        model, chat.system_prompt, history, turn.prompt, turn.answer, chat.max_output_tokens
    )
    return TurnPlan(caller, visitor, policy, chat, not session, turn, model, built)


def _own_chat(session: ChatSession, visitor: Visitor | None) -> Chat:
    if not visitor or session.visitor_id != visitor.pk:
        raise not_yours()
    try:
        return Chat.objects.get(pk=session.pk)
    except Chat.DoesNotExist:
        raise Refusal("chat_deleted", _("That chat was deleted. Start a new one.")) from None


def _new_chat(asked: NewTurn) -> Chat:
    first_line = asked.text.strip()[:1000].partition("\n")[0]
    title = Truncator(" ".join(first_line.split())).chars(_TITLE_CHARACTERS)[:TITLE_LENGTH]
    return Chat(session_id=asked.chat, title=title, is_local=settings.CHATSITE.access is Access.LOCAL)


def _check_not_busy(exchanges: dict[UUID, Exchange]) -> None:
    if any(each.status == Status.STREAMING for each in exchanges.values()):
        raise Refusal("busy", _("A reply is still running in this chat. Stop it or wait for it to end."))


def _apply_choices(policy: SpendingPolicy, chat: Chat, asked: NewTurn) -> AvailableModel:
    """A choice of 0 goes back to the default."""
    if asked.model is not None:
        chat.model_id = asked.model or None
    if asked.system is not None:
        chat.system_prompt = asked.system
    if asked.max_tokens is not None:
        chat.max_output_tokens = asked.max_tokens or None
    if model := policy.model(chat.model_id):
        return model
    if chat.model_id:
        raise Refusal("no_model", _("That model is not available now. Choose another."))
    raise Refusal("no_model", _("No model is available. The operator needs to enable one."))


def _new_turn(asked: NewTurn, chat: Chat, exchanges: dict[UUID, Exchange]) -> Turn:
    turn = Turn(key=asked.id, chat_id=asked.chat, parent=asked.after or chat.leaf, prompt=asked.text)
    named = asked.extend or asked.redo or asked.after
    if named and named not in exchanges:
        raise Refusal("no_such_turn", _("That message is not in this chat."))
    if sibling_key := asked.extend or asked.redo:
        sibling = exchanges[sibling_key]
        turn.parent = sibling.parent
        if asked.extend or not asked.text.strip():
            turn.prompt = sibling.prompt
        if asked.extend:
            turn.answer, turn.inherited = sibling.answer, len(sibling.answer)
            turn.sources = Turn.objects.filter(key=sibling_key).values_list("sources", flat=True).first()
    return turn
