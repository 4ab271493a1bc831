"""The plain sentences that tell a visitor what a budget has left, and why it refused a message."""

from typing import Any

from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from chatsite.ledger.budgets import Obstacle, Spender, Standing, standings
from chatsite.ledger.models import Budget
from chatsite.metering.holds import OverBudget
from chatsite.money import dollars
from chatsite.time_zone import zone_label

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


def budget_name(budget: Budget) -> str:
    return str(_BUDGET_NAMES[budget.scope, budget.period])


def allowance_of(spender: Spender, budgets: list[Budget]) -> dict[str, Any] | None:
    """What is left of the tightest budget, if any applies."""
    found = standings(budgets, spender, timezone.localdate()) if budgets else []
    if not found:
        return None
    shown = next((standing for standing in found if standing.is_low), found[0])
    label = _("%(left)s left of %(budget)s (%(amount)s)") % _figures(shown)
    return {"label": label, "is_low": shown.is_low}


def over_budget(over: OverBudget) -> str:
    sentences = [_reason(over)]
    if over.obstacle in (Obstacle.RESERVED, Obstacle.SPENT):
        sentences.append(_("It resets on %(day)s at 00:00, %(zone)s time."))
    if over.would_fit_shorter and over.obstacle is not Obstacle.RUNNING:
        sentences.append(_("Send a shorter message, or start a new chat."))
    standing = over.standing
    reset = {"day": date_format(standing.resets_on, "MONTH_DAY_FORMAT"), "zone": zone_label()}
    return " ".join(sentences) % (_figures(standing) | reset | {"reserved": dollars(standing.reserved)})


def _reason(over: OverBudget) -> str:
    if over.obstacle is Obstacle.RUNNING:
        return _("Replies that are still running hold the rest of %(budget)s. Try again in a moment.")
    if over.obstacle is Obstacle.RESERVED:
        return _(
            "There is no room in %(budget)s (%(amount)s), because %(reserved)s is only reserved, in case "
            "replies that were cut short are billed in full. The operator can release it."
        )
    if over.obstacle is Obstacle.SPENT:
        return _("This message could cost more than the %(left)s left of %(budget)s (%(amount)s).")
    if over.would_fit_shorter:
        return _(
            "This message or its chat is too long: it could cost more than all of %(budget)s (%(amount)s)."
        )
    return _("Any reply from this model could cost more than all of %(budget)s (%(amount)s).")


def _figures(standing: Standing) -> dict[str, str]:
    return {
        "left": dollars(standing.left),
        "budget": budget_name(standing.budget),
        "amount": dollars(standing.budget.amount),
    }
