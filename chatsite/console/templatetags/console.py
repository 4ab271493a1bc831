"""How the console's templates write money, shares and links."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from django import template
from django.db.models.options import Options
from django.template.context import Context
from django.utils.html import format_html

from chatsite import money
from chatsite.catalog.models import Provider
from chatsite.console.reports.unfinished import unfinished_replies
from chatsite.console.rollups.kinds import ReportedModel
from chatsite.console.selection import LedgerContents
from chatsite.console.stats import Currency, ReplyStats
from chatsite.console.wording import counted
from chatsite.ledger.models import Charge, Status
from chatsite.ledger.totals import Total

register = template.Library()
register.filter(counted)
register.filter(money.exact)
register.filter(money.dollars)

_CAUSES = {
    "bad_key": "API key refused",
    "not_event_stream": "answer was not a stream",
    "too_large": "answer too large",
    "visitor": "by the visitor",
    "operator": "by an operator",
    "paused": "spending paused",
    "blocked": "visitor blocked",
    "deleted": "chat deleted",
    "shutdown": "server shut down",
    "crash": "server crashed",
    "": "no cause recorded",
}
_PURPOSES = {
    "ledger.discrepancy": "Calls on which a provider's bill and the ledger differed at the last check.",
    "ledger.budget": "Caps protect you from the worst case. Allowances share money out by its likely cost.",
    "ledger.correction": "Repriced charges and released reservations, with who did it.",
    "catalog.provider": "The endpoints that replies come from.",
    "catalog.model": "What visitors can choose from, and the price of each.",
    "auth.user": "People with an account. Guests are under Visitors.",
    "accounts.invitation": "Links that create an account, until they are used or expire.",
    "auth.group": "What staff may see and do in the console.",
    "console.reading": "Who was shown titles or messages. Search by a reader's name or a session's id.",
}


@register.filter
def purpose(options: "Options[Any]") -> str:
    """Of a model's list in the stock admin."""
    return _PURPOSES.get(options.label_lower, "")


@register.simple_tag(takes_context=True)
def href(context: Context, page: str, **changes: Any) -> str:
    """The attribute for a link to another page, with the filters in force, if the reader may open it."""
    if isinstance(model := changes.get("model"), ReportedModel):
        changes |= {"model": model.name} | ({"provider": model.provider} if model.provider else {})
    address = context["links"].to(page, **changes)
    return address and format_html('href="{}"', address)


@register.inclusion_tag("console/parts/unfinished_replies.html")
def provider_deletion_warning(chosen: Provider | Iterable[Provider]) -> dict[str, int]:
    providers = [chosen] if isinstance(chosen, Provider) else chosen
    return unfinished_replies({provider.pk for provider in providers})


@register.filter
def model_of(contents: LedgerContents, charge: Charge) -> ReportedModel:
    return contents.model_at(charge.provider_id, charge.provider_name, charge.model_name)


@register.filter
def cost(stats: ReplyStats, currency: Currency) -> str:
    """Marked if it is approximate or incomplete. Every digit is in the markup."""
    return _with_digits(stats.amount, currency.total(stats))


@register.filter
def short_cost(stats: ReplyStats, currency: Currency) -> str:
    """For pages that say elsewhere that the money is pretend, and how many replies have no figure."""
    if stats.unknown and not stats.amount:
        return "unknown"
    return _with_digits(stats.amount, currency.write(stats.amount, approximate=bool(stats.estimated)))


@register.filter
def amount(units: int, currency: Currency) -> str:
    return _with_digits(units, currency.write(units))


@register.filter
def roughly(units: int, currency: Currency) -> str:
    return currency.write(units, approximate=bool(units))


@register.filter
def charged(charge: Charge) -> str:
    return "not yet known" if charge.status == Status.STREAMING else str(Total.of(charge))


@register.filter
def share(part: int, whole: int) -> str:
    percent = 100 * part / whole if whole else 0
    if 0 < percent < 0.1:
        return "<0.1%"
    return (
        f"{percent:.1f}%"
        if 0 < abs(percent) < 10 or 99 < percent < 100
        else f"{percent:,.0f}%".replace("-", "−")
    )


@register.filter
def change_from(now: int, before: int) -> str:
    return f"{'up' if now >= before else 'down'} {share(abs(now - before), before)}"


@register.simple_tag
def bar(part: int, whole: int, tone: str = "") -> str:
    width = f"{min(100, 100 * part / whole) if whole else 0:.1f}%"
    return format_html(
        '<svg class="bar {}" aria-hidden="true"><rect width="{}" height="100%"/></svg>', tone, width
    )


@register.filter
def count(number: int | None) -> str:
    return "–" if number is None else f"{number:,}"


@register.filter
def seconds(milliseconds: int | None) -> str:
    return "–" if milliseconds is None else f"{milliseconds / 1000:,.2f} s"


@register.filter
def cause(name: str) -> str:
    return _CAUSES.get(name, name.replace("_", " "))


@register.filter
def indented(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _with_digits(units: int, words: object) -> str:
    return format_html('<data value="{0}" title="{0}">{1}</data>', money.exact(units), words)
