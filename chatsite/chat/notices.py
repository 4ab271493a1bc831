"""The plain sentences that tell a visitor why a reply ended."""

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chatsite.chat.models import Turn
from chatsite.ledger.models import Charge, Interruption, Status
from chatsite.upstream.events import Cause

CAUSES = {
    Cause.OUT_OF_CREDIT.value: gettext_lazy("This site's account with the provider is out of credit."),
    Cause.RATE_LIMITED: gettext_lazy("The provider is getting too many requests. Try again in a moment."),
    Cause.BAD_KEY: gettext_lazy("The provider refused this site's API key."),
    Cause.UNKNOWN_MODEL: gettext_lazy("The provider does not know this model."),
    Cause.CONTEXT_TOO_LONG: gettext_lazy("The message is too long for this model's context window."),
    Cause.CONTENT_FILTER: gettext_lazy("The provider's content filter refused this message."),
    Cause.TIMEOUT: gettext_lazy("The provider took too long, so the reply timed out."),
    Cause.CUT_OFF: gettext_lazy("The reply was cut off before it finished."),
    Cause.NOT_EVENT_STREAM: gettext_lazy("The provider's answer was not an event stream. Check its URL."),
    Cause.UNREACHABLE: gettext_lazy("The provider could not be reached."),
    Cause.TOO_LARGE: gettext_lazy("The reply grew past the size limit."),
    Cause.PROVIDER_ERROR: gettext_lazy("The provider reported an error."),
    Interruption.VISITOR: gettext_lazy("Stopped."),
    Interruption.OPERATOR: gettext_lazy("Stopped by an operator."),
    Interruption.PAUSED: gettext_lazy("Stopped because the operator paused all spending."),
    Interruption.BLOCKED: gettext_lazy("Stopped because you were blocked."),
    Interruption.DELETED: gettext_lazy("Stopped because the chat was deleted."),
    Interruption.DISCONNECTED: gettext_lazy("Stopped because the connection was lost."),
    Interruption.SIGNED_OUT: gettext_lazy("Stopped because your sign-in or password changed."),
    Interruption.SHUTDOWN: gettext_lazy("The server shut down before the reply finished."),
    Interruption.CRASH: gettext_lazy("The server failed before the reply finished."),
}
SLOW_SAVE = gettext_lazy("The reply has ended, and will be saved as soon as the database is back.")
_OTHER_ENDINGS = {
    Turn.Flag.REFUSED.value: gettext_lazy("The model declined to answer."),
    Turn.Flag.FILTERED: gettext_lazy("The provider's content filter ended this reply."),
    Turn.Flag.TOOL_CALL: gettext_lazy("The model stopped to use a tool, and this site has none."),
    Turn.Flag.UNKNOWN_END: gettext_lazy(
        "The provider ended this reply for an unknown reason. It may be incomplete."
    ),
    Turn.Flag.EMPTY: gettext_lazy("The model finished without writing an answer."),
    Status.TRUNCATED: gettext_lazy("Cut short at the length limit."),
    Status.ABANDONED: gettext_lazy("Stopped because the page was closed."),
}


def ending(turn: Turn, charge: Charge | None) -> str:
    """Empty for a reply that simply finished."""
    if turn.status == Status.TRUNCATED and turn.was_capped:
        return _("Cut short to stay within the budget.")
    if turn.flag == Turn.Flag.UNKNOWN_END and turn.finish_reason:
        notice = _("The provider ended this reply with the reason “%(reason)s”. It may be incomplete.")
        return notice % {"reason": turn.finish_reason}
    return str((charge and CAUSES.get(charge.cause)) or _OTHER_ENDINGS.get(turn.flag or turn.status) or "")
