"""The few kinds of reply that there are, as plain values."""

from typing import NamedTuple

from django.db.models import QuerySet

from chatsite.console.models import INTERRUPTED, Kind, Source
from chatsite.console.rollups.entries import Traits
from chatsite.console.tally import Tally
from chatsite.ledger.models import Basis, Status


class ReplyKind(NamedTuple):
    id: int
    source: int
    provider: str
    model: str
    pretend: bool
    unit: str
    status: str
    cause: str
    basis: str

    @property
    def traits(self) -> Traits:
        return Traits(*self[2:])

    def tally(self, replies: int, amount: int, input_tokens: int, output_tokens: int) -> Tally:
        """Of that many replies of this kind."""
        stops = replies if self.status in INTERRUPTED else 0
        unknown = 0 if self.unit or self.status == Status.STREAMING else replies
        estimated = amount if self.basis == Basis.ESTIMATED else 0
        return Tally(replies, amount, input_tokens, output_tokens, stops, unknown, estimated)


def load_kinds(rows: QuerySet[Kind] | None = None) -> dict[int, ReplyKind]:
    of_source = (f"source__{name}" for name in ("provider", "model", "pretend", "unit"))
    rows = Kind.objects.all() if rows is None else rows
    values = rows.order_by("id").values_list("id", "source_id", *of_source, "status", "cause", "basis")
    return {row[0]: ReplyKind(*row) for row in values}


def load_kinds_including(wanted: set[Traits]) -> dict[int, ReplyKind]:
    kinds = load_kinds()
    missing = wanted - {kind.traits for kind in kinds.values()}
    for traits in sorted(missing):
        source, _ = Source.objects.get_or_create(
            provider=traits.provider, model=traits.model, pretend=traits.pretend, unit=traits.unit
        )
        Kind.objects.get_or_create(
            source=source, status=traits.status, cause=traits.cause, basis=traits.basis
        )
    return load_kinds() if missing else kinds
