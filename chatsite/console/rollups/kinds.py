"""The few kinds of reply that there are, as plain values."""

from collections import Counter
from typing import NamedTuple

from django.db.models import QuerySet

from chatsite.catalog.models import Provider
from chatsite.catalog.names import at_provider, provider_labels
from chatsite.console.models import INTERRUPTED, Kind, Source
from chatsite.console.rollups.entries import KindKey
from chatsite.console.stats import Currency, ReplyStats
from chatsite.ledger.models import Basis, Status
from chatsite.upstream.events import USD

_SOURCE_FIELDS = ("provider_id", "provider", "model", "pretend", "unit")


class ReportedModel(NamedTuple):
    """A model as reports name it. The two fields are also the filters that select it."""

    name: str
    provider: str = ""
    """Empty unless the ledger has that model id at another provider too."""

    def __str__(self) -> str:
        return at_provider(self.name, self.provider)


class ReplyKind(NamedTuple):
    id: int
    source: int
    provider_id: int
    provider: str
    """Its name when the replies were made."""
    model: str
    pretend: bool
    unit: str
    status: str
    cause: str
    basis: str
    provider_label: str
    """Its name now, told apart from namesakes."""
    reported_model: ReportedModel

    @property
    def key(self) -> KindKey:
        return KindKey(*self[2:-2])

    @property
    def currency(self) -> Currency:
        """Replies with no figure are listed under dollars."""
        return Currency(self.pretend, self.unit or USD)

    def stats(self, replies: int, amount: int, input_tokens: int, output_tokens: int) -> ReplyStats:
        """Of that many replies of this kind."""
        stops = replies if self.status in INTERRUPTED else 0
        unknown = 0 if self.unit or self.status == Status.STREAMING else replies
        estimated = amount if self.basis == Basis.ESTIMATED else 0
        return ReplyStats(replies, amount, input_tokens, output_tokens, stops, unknown, estimated)


def load_kinds(rows: QuerySet[Kind] | None = None) -> dict[int, ReplyKind]:
    of_source = (f"source__{name}" for name in _SOURCE_FIELDS)
    rows = Kind.objects.all() if rows is None else rows
    values = rows.order_by("id").values_list("id", "source_id", *of_source, "status", "cause", "basis")
    keys = {(row[0], row[1]): KindKey(*row[2:]) for row in values}
    # A deleted provider keeps the last name that it was used under.
    names = {key.provider_id: key.provider for key in keys.values() if key.provider_id}
    labels = provider_labels(names | dict(Provider.objects.filter(pk__in=names).values_list("pk", "name")))
    providers = {key: labels.get(key.provider_id, key.provider) for key in keys.values()}
    uses = Counter(model for model, _ in {(key.model, provider) for key, provider in providers.items()})
    kinds = {}
    for (number, source), key in keys.items():
        model = ReportedModel(key.model, providers[key] if uses[key.model] > 1 else "")
        kinds[number] = ReplyKind(number, source, *key, providers[key], model)
    return kinds


def load_kinds_including(wanted: set[KindKey]) -> dict[int, ReplyKind]:
    kinds = load_kinds()
    missing = wanted - {kind.key for kind in kinds.values()}
    for key in sorted(missing):
        source, _ = Source.objects.get_or_create(**{name: getattr(key, name) for name in _SOURCE_FIELDS})
        Kind.objects.get_or_create(source=source, status=key.status, cause=key.cause, basis=key.basis)
    return load_kinds() if missing else kinds
