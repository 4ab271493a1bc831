"""Stores a reply's text, inside the transactions in which metering saves or closes its Charge."""

from django.db import connection

from chatsite.chat.models import Turn
from chatsite.ledger.models import Charge
from chatsite.metering.checkpoints import Checkpoint
from chatsite.metering.output import Output
from chatsite.upstream.events import Cause, Ending, Outcome
from chatsite.upstream.sources import MOST_SOURCES

_FINAL_FIELDS = (
    *("status", "answer", "reasoning", "reasoning_ms", "flag", "finish_reason", "sources"),
    *("trimmed", "context_digest", "context_tokens", "parameters"),
)


def store_unfinished(checkpoints: list[Checkpoint]) -> None:
    with connection.cursor() as cursor:
        cursor.executemany(
            "UPDATE chat_turn SET answer = substr(answer, 1, inherited) || %s, reasoning = %s "
            "WHERE charge_id = %s AND status = 'streaming'",
            [(each.answer, each.reasoning, each.charge_id) for each in checkpoints],
        )


def store_finished(turn: Turn, charge: Charge, output: Output, outcome: Outcome) -> None:
    turn.status, turn.answer = charge.status, turn.answer[: turn.inherited] + output.answer()
    turn.reasoning, turn.reasoning_ms = output.reasoning(), output.reasoning_ms()
    turn.flag, turn.finish_reason = _flag(outcome, output.answer()), outcome.unknown_reason
    # A turn that continues another starts with that one's sources.
    earlier, cited = turn.sources or [], outcome.citations.sources(output.answer())
    turn.sources = [*earlier, *(each for each in cited if each not in earlier)][:MOST_SOURCES] or None
    # A provider counts the prompt once and for all, so even a stopped reply's count is good.
    turn.context_tokens = outcome.usage.input_tokens if outcome.usage else None
    turn.parameters = (turn.parameters or {}) | {"max_output_tokens": charge.output_cap}
    # An update, not a save: a chat that was deleted meanwhile must not come back.
    Turn.objects.filter(pk=turn.pk).update(**{name: getattr(turn, name) for name in _FINAL_FIELDS})


def store_status(charge: Charge, **_: object) -> None:
    """The text stays as the last checkpoint left it."""
    Turn.objects.filter(charge=charge.pk).update(status=charge.status)


def _flag(outcome: Outcome, answer: str) -> str:
    if outcome.filtered or (outcome.failure and outcome.failure.cause is Cause.CONTENT_FILTER):
        return Turn.Flag.FILTERED
    if outcome.refused:
        return Turn.Flag.REFUSED
    if outcome.ending is not Ending.COMPLETE:
        return ""
    if outcome.called_tool:
        return Turn.Flag.TOOL_CALL
    if outcome.unknown_reason is not None:
        return Turn.Flag.UNKNOWN_END
    return "" if answer.strip() else Turn.Flag.EMPTY
