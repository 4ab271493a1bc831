import asyncio
from collections import Counter
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import connection, transaction

from chatsite import database
from chatsite.catalog.models import Origin, Provider
from chatsite.catalog.rates import PriceSource
from chatsite.config import FirstProvider
from chatsite.ledger import audits, backlog, learning
from chatsite.ledger.models import Audit, Charge, Discrepancy
from chatsite.ledger.reconciliation import LookupResult, settle_all
from chatsite.metering import heartbeat
from chatsite.upstream.client import close_client

_MOST_LINES = 200


class Command(BaseCommand):
    help = "Settle and price now all that can be, and compare the ledger with the provider's list of calls."
    requires_system_checks = []

    def handle(self, **_: Any) -> None:
        if Charge._meta.db_table not in connection.introspection.table_names():
            raise CommandError("There is no ledger here yet. Check CHATSITE_DATA_DIR and DATABASE_URL.")
        if settings.CHATSITE.provider:
            _fill_in_from_environment(settings.CHATSITE.provider)
        heartbeat.sweep_the_dead()
        results, found = asyncio.run(_ask_providers())
        learning.refit_available_models()
        priced = sum(iter(backlog.price_some, 0))
        settled = results.pop((LookupResult.SETTLED, ""), 0) + sum(audit.matched for audit in found)
        self.stdout.write(f"Settled: {settled:,}. Priced: {priced:,}.")
        for (_result, note), count in results.items():
            self.stdout.write(f"Not settled: {count:,}. {note}")
        for audit in found:
            self._report(audit)

    def _report(self, audit: Audit) -> None:
        still_open = audit.discrepancies.filter(is_dismissed=False)
        unrecorded = still_open.filter(charge=None).count()
        differing = still_open.count() - unrecorded
        self.stdout.write(
            f"{audit.provider}: calls listed: {audit.calls:,}. "
            f"With no record here: {unrecorded:,}. With another figure here: {differing:,}."
        )
        if audit.problem:
            self.stdout.write(f"  Not all of the list could be checked. {audit.problem}")
        for each in still_open.select_related("charge").order_by("pk")[:_MOST_LINES]:
            self.stdout.write(f"  {_line(each)}")
        if unrecorded + differing > _MOST_LINES:
            self.stdout.write("  The rest are under Discrepancies in the admin.")
        if dismissed := audit.discrepancies.filter(is_dismissed=True).count():
            self.stdout.write(f"  Dismissed in the admin, and not counted above: {dismissed:,}.")


async def _ask_providers() -> tuple[Counter[tuple[LookupResult, str]], list[Audit]]:
    try:
        providers = await database.run_aside(audits.providers_with_lists)
        return await settle_all(), [await audits.audit(provider) for provider in providers]
    finally:
        await close_client()


@transaction.atomic
def _fill_in_from_environment(first: FirstProvider) -> None:
    """Supplies a missing rate or price. Unlike `serve`, it changes nothing that a running site uses."""
    for provider in Provider.objects.filter(origin=Origin.ENVIRONMENT, base_url=first.endpoint.base_url):
        if provider.unit_rate is None and first.unit_rate is not None:
            provider.unit_rate = first.unit_rate
            provider.started_with |= {"unit_rate": True}
            provider.save()
        model = provider.models.filter(name=first.model).first()
        if model and first.price_input is not None:
            prices = {"input": first.price_input, "output": first.price_output}
            _, is_new = model.prices.get_or_create(defaults=prices, source=PriceSource.OPERATOR)
            if is_new and provider.started_with.get("model") == model.name:
                provider.started_with |= {"prices": True}
                provider.save()


def _line(found: Discrepancy) -> str:
    when = f" at {found.called_at:%Y-%m-%d %H:%M:%S %z}" if found.called_at else ""
    # The id is the provider's text, and must not reach a terminal as control codes.
    return f"{found.generation_id!r}{when}: billed {found.billed()}; {found.in_the_ledger()}"
