"""The reports' running totals, all derived from the ledger by `rollups.fold`, and the reading log.

An `amount` is in 10^-10 of its source's unit. Links to the ledger are plain columns, so that folding
never waits for a lock on its rows.
"""

# Nobody is shown these rows, so they need no __str__.
# ruff: noqa: DJ008

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone

from chatsite.ledger.models import Status

INTERRUPTED = (Status.STOPPED, Status.ABANDONED)


class DerivedModel(models.Model):
    class Meta:
        abstract = True
        default_permissions = ()


class FoldState(DerivedModel):
    """One row. A fold commits only if `version` is still what it was when the fold began to read."""

    version = models.BigIntegerField(default=0)
    zone = models.CharField(max_length=100)
    # After an upgrade or a change of zone, the last charge whose entry has been checked.
    checked_to = models.BigIntegerField(null=True)

    class Meta(DerivedModel.Meta):
        permissions = [("stop_replies", "Can stop replies that are streaming")]
        verbose_name = "live replies"


class Source(DerivedModel):
    """A model at a provider, and the money that some of its replies were billed in."""

    # 0 where the charges do not say.
    provider_id = models.BigIntegerField(default=0)
    provider = models.CharField(max_length=100)
    model = models.CharField(max_length=200)
    pretend = models.BooleanField()
    # USD, a provider's own unit, or empty for replies with no figure.
    unit = models.CharField(max_length=40)

    class Meta(DerivedModel.Meta):
        unique_together = [("provider_id", "provider", "model", "pretend", "unit")]


class Kind(DerivedModel):
    """Replies that no filter but date and visitor can tell apart."""

    source = models.ForeignKey(Source, models.PROTECT, db_index=False)
    status = models.CharField(max_length=12)
    cause = models.CharField(max_length=20)
    # Empty while streaming.
    basis = models.CharField(max_length=12)

    class Meta(DerivedModel.Meta):
        unique_together = [("source", "status", "cause", "basis")]


class Entry(DerivedModel):
    """A charge as it was last added to the totals, under the same id, so that it can be taken out again."""

    created_at = models.DateTimeField()
    day = models.DateField()
    kind = models.IntegerField()
    session = models.UUIDField()
    started_at = models.DateTimeField()
    visitor = models.BigIntegerField()
    amount = models.BigIntegerField()
    input_tokens = models.IntegerField()
    output_tokens = models.IntegerField()
    cached_tokens = models.IntegerField()
    delivered_tokens = models.IntegerField()
    # Of one output token.
    token_price = models.BigIntegerField()
    # The output cap of an interrupted reply whose real length nobody has told us; otherwise 0.
    open_cap = models.IntegerField()
    unread_tokens = models.IntegerField()
    unread_amount = models.BigIntegerField()

    class Meta(DerivedModel.Meta):
        # No index begins with `day`: SQLite would prefer it to the one that is already in order.
        indexes = [
            models.Index(fields=["created_at", "kind"], name="entry_by_time"),
            models.Index(fields=["amount", "day", "kind", "id"], name="entry_by_amount"),
            models.Index(fields=["visitor", "created_at"], name="entry_by_visitor"),
            models.Index(fields=["output_tokens", "day", "kind", "token_price"], name="entry_by_length"),
        ]


def _emptied(name: str) -> models.Index:
    return models.Index(fields=["id"], condition=Q(replies=0), name=f"{name}_emptied")


class Rollup(DerivedModel):
    """Sums over the entries that share a key, which is the one `unique_together`."""

    day = models.DateField()
    replies = models.BigIntegerField()

    class Meta(DerivedModel.Meta):
        abstract = True


class KindRollup(Rollup):
    kind = models.IntegerField()
    amount = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()

    class Meta(Rollup.Meta):
        abstract = True


class DayTotal(KindRollup):
    cached_tokens = models.BigIntegerField()

    class Meta(Rollup.Meta):
        unique_together = [("day", "kind")]
        indexes = [models.Index(fields=["kind", "amount"], name="day_total_by_kind"), _emptied("day_total")]


class SessionPart(KindRollup):
    session = models.UUIDField()
    started_at = models.DateTimeField()
    visitor = models.BigIntegerField()
    # The amount times the number of the session's parts. No choice of parts sums to more than its
    # greatest reach, which lets `reports.ranking` find the dearest sessions without reading them all.
    reach = models.BigIntegerField(db_default=0)

    class Meta(Rollup.Meta):
        unique_together = [("session", "day", "kind", "visitor")]
        indexes = [
            models.Index(fields=["reach", "session", "day", "kind"], name="part_by_reach"),
            models.Index(fields=["amount", "session", "day", "kind"], name="part_by_amount"),
            models.Index(fields=["started_at", "session", "day", "kind"], name="part_by_start"),
            models.Index(fields=["visitor"], name="part_by_visitor"),
            _emptied("part"),
        ]


class PeriodRollup(Rollup):
    """Kept for each day and again for each month, so that a long range reads few rows."""

    is_month = models.BooleanField()
    source = models.IntegerField()

    class Meta(Rollup.Meta):
        abstract = True


class VisitorTotal(PeriodRollup):
    visitor = models.BigIntegerField()
    amount = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    stops = models.BigIntegerField()
    unknown = models.BigIntegerField()
    estimated = models.BigIntegerField()

    class Meta(Rollup.Meta):
        unique_together = [("is_month", "day", "source", "visitor")]
        indexes = [_emptied("visitor_total")]


class CostBand(PeriodRollup):
    """Replies that cost something, by that cost to two significant digits."""

    band = models.BigIntegerField()

    class Meta(Rollup.Meta):
        unique_together = [("is_month", "day", "source", "band")]
        indexes = [_emptied("cost_band")]


class LengthBand(PeriodRollup):
    """Replies with output, by `entries.length_band` of their output tokens."""

    band = models.BigIntegerField()
    complete = models.BigIntegerField()
    token_price = models.BigIntegerField()
    output_amount = models.BigIntegerField()

    class Meta(Rollup.Meta):
        unique_together = [("is_month", "day", "source", "band")]
        indexes = [_emptied("length_band")]


class StopBand(PeriodRollup):
    """Interrupted replies, by the power of two above their delivered tokens."""

    band = models.BigIntegerField()
    open_cap = models.IntegerField()
    abandoned = models.BigIntegerField()
    delivered_tokens = models.BigIntegerField()
    token_price = models.BigIntegerField()
    unread_tokens = models.BigIntegerField()
    unread_amount = models.BigIntegerField()

    class Meta(Rollup.Meta):
        unique_together = [("is_month", "day", "source", "band", "open_cap")]
        indexes = [_emptied("stop_band")]


class Reading(models.Model):
    """An operator was shown words from visitors' chats."""

    class Part(models.TextChoices):
        TITLES = "titles"
        MESSAGES = "messages"
        ERROR = "error", "a provider's error"
        EXPORT = "export", "an export with titles"

    at = models.DateTimeField("time", default=timezone.now)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    # Outlives the account.
    reader = models.CharField(max_length=254)
    part = models.CharField("read", max_length=12, choices=Part)
    place = models.TextField("where")
    # Their ids, separated by spaces.
    sessions = models.TextField(blank=True)

    class Meta:
        default_permissions = ("view",)
        verbose_name_plural = "reading log"

    def __str__(self) -> str:
        return f"{self.reader} read {self.get_part_display()}"
