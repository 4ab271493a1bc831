"""Puts a price and its tiers into words for the admin, and says what changing one leaves as it was."""

from calendar import day_abbr
from importlib.metadata import version

from django.contrib import messages
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.html import format_html

from chatsite.catalog.models import Model, Provider
from chatsite.catalog.rates import Rates
from chatsite.money import exact
from chatsite.upstream.prices import AMOUNTS, UNPREDICTABLE, Conditions


def offer_repricing(request: HttpRequest, changed: Model | Provider) -> None:
    if request.user.has_perm("ledger.add_correction") and changed.charges.exists():
        query = {"action": "reprice", str(changed._meta.model_name): changed.pk}
        offer = 'Past charges keep their figures. If those were wrong, <a href="{}">reprice them</a>.'
        messages.info(request, format_html(offer, reverse("admin:ledger_correction_add", query=query)))


def price_lines(rates: Rates) -> list[str]:
    tiers = [f"{_conditions(tier['when'])}: {_amounts(tier['amounts'])}" for tier in rates.tiers]
    doubt = [] if rates.is_certain else ["A reply may be billed at another price, so costs are estimates."]
    return [_amounts(rates.amounts), *tiers, *doubt]


def library_age(provider: Provider) -> str:
    if not provider.library_date:
        return ""
    days = (timezone.now().date() - provider.library_date).days
    return (
        f"The newest price change in genai-prices {version('genai-prices')} is from "
        f"{date_format(provider.library_date)}, {days} day{'' if days == 1 else 's'} ago. "
        "Upgrade that package for newer prices."
    )


def _amounts(amounts: dict[str, int]) -> str:
    return ", ".join(
        f"{name.replace('_', ' ')} ${exact(amounts[name])}" for name in AMOUNTS if name in amounts
    )


def _conditions(when: Conditions) -> str:
    parts = []
    if service := when.get("service"):
        parts.append("possibly" if service == UNPREDICTABLE["service"] else f"on the {service} tier")
    if "above" in when:
        parts.append(f"over {when['above']:,} prompt tokens")
    if "days" in when:
        parts.append("on " + ", ".join(day_abbr[day] for day in when["days"]))
    if "hours" in when:
        parts.append(" to ".join(f"{clock // 100:02}:{clock % 100:02}" for clock in when["hours"]) + " UTC")
    text = ", ".join(parts)
    return text[:1].upper() + text[1:]
