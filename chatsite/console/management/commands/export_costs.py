import csv
from typing import Any

from django.core.management.base import BaseCommand
from django.utils import timezone

from chatsite.ledger.models import Charge
from chatsite.money import exact

COLUMNS = [
    "id",
    "created_at",
    "chat",
    "visitor",
    "provider",
    "model",
    "status",
    "input_tokens",
    "output_tokens",
    "cost_usd",
    "ceiling_usd",
    "basis",
    "provider_cost",
    "provider_unit",
    "pretend",
]


class Command(BaseCommand):
    help = "Write the ledger to standard output, a row per charge, oldest first."

    def handle(self, *_: Any, **options: Any) -> None:
        writer = csv.writer(self.stdout, lineterminator="\n")
        writer.writerow(COLUMNS)
        for each in Charge.objects.order_by("created_at", "id").iterator():
            cost, ceiling, provider_cost = (
                None if units is None else exact(units)
                for units in (each.cost, each.ceiling, each.provider_cost)
            )
            who = (each.session_id, each.visitor_id, each.provider_name, each.model_name)
            tokens = (each.input_tokens, each.output_tokens)
            figures = (cost, ceiling, each.basis, provider_cost, each.provider_unit)
            when = timezone.localtime(each.created_at).isoformat()
            writer.writerow((each.pk, when, *who, each.status, *tokens, *figures, str(each.pretend).lower()))
