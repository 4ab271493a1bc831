"""The few kinds of reply that there are, as plain values."""

from typing import NamedTuple

from django.db.models import QuerySet

from chatsite.console.models import INTERRUPTED, Kind, Source
from chatsite.console.rollups.entries import KindKey
from chatsite.console.stats import Currency, ReplyStats
from chatsite.ledger.models import Basis, Status
from chatsite.upstream.events import USD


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
    def key(self) -> KindKey:
        return KindKey(*self[2:])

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
    of_source = (f"source__{name}" for name in ("provider", "model", "pretend", "unit"))
    rows = Kind.objects.all() if rows is None else rows
    values = rows.order_by("id").values_list("id", "source_id", *of_source, "status", "cause", "basis")
    return {row[0]: ReplyKind(*row) for row in values}


def load_kinds_including(wanted: set[KindKey]) -> dict[int, ReplyKind]:
    kinds = load_kinds()
    missing = wanted - {kind.key for kind in kinds.values()}
    for key in sorted(missing):
        source, _ = Source.objects.get_or_create(
            provider=key.provider, model=key.model, pretend=key.pretend, unit=key.unit
        )
        Kind.objects.get_or_create(source=source, status=key.status, cause=key.cause, basis=key.basis)
    return load_kinds() if missing else kinds
