"""The replies that still need a provider, for the page that is about to delete it."""

from collections.abc import Collection

from django.db.models import Q

from chatsite.catalog.models import Model
from chatsite.ledger.models import UNCONVERTED, UNPRICED, Charge, Lookup, Status


def unfinished_replies(providers: Collection[int]) -> dict[str, int]:
    """The unpriced ones wait for a price or for a unit's rate."""

    def count(condition: Q) -> int:
        # Each condition has a small index of its own, which a filter by provider could draw SQLite away from.
        return sum(
            pk in providers for pk in Charge.objects.filter(condition).values_list("provider", flat=True)
        )

    models = list(Model.objects.filter(provider__in=providers).values_list("pk", flat=True))
    of_models = Charge.objects.filter(model__in=models)
    ended = ~Q(status=Status.STREAMING) & ~Q(lookup__in=(Lookup.PENDING, Lookup.GAVE_UP))
    return {
        "running": count(Q(status=Status.STREAMING)),
        "unsettled": count(Q(lookup=Lookup.PENDING)) + count(Q(lookup=Lookup.GAVE_UP)),
        "unpriced": sum(of_models.filter(waiting, ended).count() for waiting in (UNPRICED, UNCONVERTED)),
    }
