"""The plain sentences that tell a visitor why a reply ended or a message was refused."""

from django.utils.formats import date_format
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chatsite.chat.models import Turn
from chatsite.ledger.budgets import Standing
from chatsite.ledger.models import Budget, Charge, Interruption, Status
from chatsite.money import dollars
from chatsite.time_zone import zone_label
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
    Status.TRUNCATED: gettext_lazy("Cut short at the length limit."),
    Status.ABANDONED: gettext_lazy("Stopped because the page was closed."),
}
_BUDGET_NAMES = {
    (Budget.Scope.SITE.value, Budget.Period.DAY.value): gettext_lazy("the site's daily budget"),
    (Budget.Scope.SITE, Budget.Period.MONTH): gettext_lazy("the site's monthly budget"),
    (Budget.Scope.VISITOR, Budget.Period.DAY): gettext_lazy("your daily budget"),
    (Budget.Scope.VISITOR, Budget.Period.MONTH): gettext_lazy("your monthly budget"),
    (Budget.Scope.GUEST, Budget.Period.DAY): gettext_lazy("your daily guest budget"),
    (Budget.Scope.GUEST, Budget.Period.MONTH): gettext_lazy("your monthly guest budget"),
    (Budget.Scope.ADDRESS, Budget.Period.DAY): gettext_lazy("your network address's daily budget"),
    (Budget.Scope.ADDRESS, Budget.Period.MONTH): gettext_lazy("your network address's monthly budget"),
    (Budget.Scope.SESSION, Budget.Period.DAY): gettext_lazy("this chat's daily budget"),
    (Budget.Scope.SESSION, Budget.Period.MONTH): gettext_lazy("this chat's monthly budget"),
}


def ending(turn: Turn, charge: Charge | None) -> str:
    """Empty for a reply that simply finished."""
    if turn.status == Status.TRUNCATED and turn.was_capped:
        return _("Cut short to stay within the budget.")
    return str((charge and CAUSES.get(charge.cause)) or _OTHER_ENDINGS.get(turn.flag or turn.status) or "")


def budget_name(budget: Budget) -> str:
    return str(_BUDGET_NAMES[budget.scope, budget.period])


def allowance(standing: Standing) -> str:
    return _("%(left)s left of %(budget)s (%(amount)s)") % _figures(standing)


def over_budget(standing: Standing) -> str:
    return _(
        "This message could cost more than the %(left)s left of %(budget)s (%(amount)s). "
        "It resets on %(day)s at 00:00, %(zone)s time."
    ) % _figures(standing)


def _figures(standing: Standing) -> dict[str, str]:
    return {
        "left": dollars(standing.left),
        "budget": budget_name(standing.budget),
        "amount": dollars(standing.budget.amount),
        "day": date_format(standing.resets_on, "MONTH_DAY_FORMAT"),
        "zone": zone_label(),
    }
