from django.db import models
from django.db.models import Q
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.catalog.models import Model, Provider
from chatsite.catalog.rates import Rates
from chatsite.fields import MoneyField
from chatsite.money import UNITS_PER_USD, dollars, exact
from chatsite.upstream.endpoint import PriceLimit
from chatsite.upstream.events import USD

# Charges that wait for a price, and for a unit's rate. Each has an index, used when a query repeats it.
UNPRICED = Q(cost__isnull=True, provider_cost__isnull=True)
UNCONVERTED = Q(provider_cost__isnull=False, unit_rate__isnull=True) & ~Q(provider_unit=USD)
_MOST_CHARGES_NAMED = 5


class Status(models.TextChoices):
    STREAMING = "streaming"
    COMPLETE = "complete"
    TRUNCATED = "truncated"
    STOPPED = "stopped"
    ABANDONED = "abandoned"
    FAILED = "failed"


FINISHED = (Status.COMPLETE, Status.TRUNCATED)


class Basis(models.TextChoices):
    REPORTED = "reported"
    SETTLED = "settled"
    COMPUTED = "computed"
    ESTIMATED = "estimated"
    UNKNOWN = "unknown"


class Interruption(models.TextChoices):
    """Our own reasons to end a reply. They share `Charge.cause` with upstream's `Cause`."""

    VISITOR = "visitor"
    OPERATOR = "operator"
    PAUSED = "paused"
    BLOCKED = "blocked"
    DELETED = "deleted"
    DISCONNECTED = "disconnected"
    SIGNED_OUT = "signed_out"
    SHUTDOWN = "shutdown"
    CRASH = "crash"


class Lookup(models.TextChoices):
    """How asking the provider for a charge's final figure stands."""

    PENDING = "pending"
    DONE = "done"
    GAVE_UP = "gave_up"


class Controls(models.Model):
    """The site's one row of spending controls. Locking it puts holds in a single line."""

    is_paused = models.BooleanField(
        "pause all spending", default=False, help_text="Stops every running reply and refuses new ones."
    )
    fallback_input = MoneyField("input", default=15 * UNITS_PER_USD, help_text="USD per million tokens.")
    fallback_output = MoneyField("output", default=75 * UNITS_PER_USD, help_text="USD per million tokens.")
    # Changes with every model, price and budget, so that each process knows when its copy is stale.
    revision = models.CharField(max_length=32, blank=True, editable=False)
    # The zone in which charges' days were last counted.
    time_zone = models.CharField(max_length=64, blank=True, editable=False, db_default="", default="")

    class Meta:
        verbose_name = verbose_name_plural = "spending controls"

    def __str__(self) -> str:
        return "Spending controls"


class ChatSession(models.Model):
    """One conversation as the ledger sees it. It holds no text, and outlives the chat."""

    id = models.UUIDField(primary_key=True)
    visitor = models.ForeignKey(Visitor, models.PROTECT, related_name="sessions")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Session {str(self.pk)[:8]}"


class Charge(models.Model):
    """One paid call. Change it only through `charges.revising`, which keeps budgets in step."""

    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    # The site's date when it opened: the day whose budgets it counts against.
    day = models.DateField()
    session = models.ForeignKey(ChatSession, models.PROTECT, related_name="charges")
    visitor = models.ForeignKey(Visitor, models.PROTECT, related_name="charges", db_index=False)
    address = models.CharField(max_length=20, blank=True)
    model = models.ForeignKey(Model, models.SET_NULL, null=True, related_name="charges")
    # The id stays when the provider is deleted, and tells apart two providers of one name.
    provider = models.ForeignKey(
        Provider, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="charges"
    )
    provider_name = models.CharField("provider", max_length=100)
    model_name = models.CharField("model", max_length=200)
    resolved_model = models.TextField(blank=True)
    pretend = models.BooleanField(default=False)

    status = models.CharField(max_length=12, choices=Status, default=Status.STREAMING)
    cause = models.CharField(max_length=20, blank=True)
    # The provider's words on a failure. They can quote the prompt, so they go when the chat does.
    detail = models.TextField(blank=True)
    first_token_ms = models.IntegerField(null=True)
    duration_ms = models.IntegerField(null=True)

    # All but `hold`, `counted` and `likely` stay empty while the reply streams.
    basis = models.CharField(max_length=12, choices=Basis, default=Basis.UNKNOWN)
    cost = MoneyField(null=True)
    ceiling = MoneyField(null=True)
    first_estimate = MoneyField(null=True)
    # The provider's own figure, in 10^-10 of its unit.
    provider_cost = models.BigIntegerField(null=True)
    provider_unit = models.CharField(max_length=40, blank=True)
    # The provider itself calls its figure and its counts an estimate.
    is_providers_estimate = models.BooleanField(default=False, db_default=False)
    # The provider's figure before it was settled.
    first_provider_cost = models.BigIntegerField(null=True)
    hold = MoneyField(default=0)
    # What budgets count for this charge now: caps its worst case, and allowances its likely figure.
    counted = MoneyField(default=0)
    likely = MoneyField(null=True)
    # An operator has let caps count the likely figure too.
    is_released = models.BooleanField(null=True)

    input_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField(null=True)
    cached_tokens = models.IntegerField(null=True)
    cache_write_tokens = models.IntegerField(null=True)
    reasoning_tokens = models.IntegerField(null=True)
    # Whether the counts above are the provider's last word rather than our estimate.
    has_final_usage = models.BooleanField(default=False)
    raw_usage = models.JSONField(null=True)
    generation_id = models.TextField(blank=True)

    # Our own view of the call: the bounds behind the hold, and the text sent and received.
    input_bound = models.IntegerField(default=0)
    output_cap = models.IntegerField(default=0)
    # Set where the most output that can be billed is not the cap.
    output_bound = models.IntegerField(null=True)
    input_estimate = models.IntegerField(default=0)
    delivered_tokens = models.IntegerField(default=0)
    text_sizes = models.JSONField(null=True)

    # The terms in force when it opened, or when it first could be priced.
    prices = models.JSONField(null=True)
    unit_rate = MoneyField(null=True)
    bills_only_delivered = models.BooleanField(default=False)
    can_be_looked_up = models.BooleanField(default=False)
    # We hung up on a provider that is not known to stop, so the estimate is of a whole reply.
    bills_after_stop = models.BooleanField(null=True)

    worker = models.CharField(max_length=32, blank=True)
    stop_request = models.CharField(max_length=20, choices=Interruption, blank=True)

    lookup = models.CharField(max_length=12, choices=Lookup, blank=True)
    lookup_at = models.DateTimeField(null=True)
    lookup_attempts = models.IntegerField(default=0)
    lookup_note = models.TextField(blank=True)

    # When its figures last changed after the reply had ended; open pages are told.
    revised_at = models.DateTimeField(null=True)
    # Cleared by every change to its figures, for the reports that keep running totals.
    is_rolled_up = models.BooleanField(default=False)

    # The prices that its hold covers, for the request. Not stored.
    price_limit: PriceLimit | None = None

    class Meta:
        indexes = [
            models.Index(fields=["visitor", "created_at"], name="charge_by_visitor"),
            models.Index(fields=["worker"], condition=Q(status="streaming"), name="charge_running"),
            models.Index(fields=["lookup_at"], condition=Q(lookup="pending"), name="charge_lookup_due"),
            models.Index(fields=["revised_at"], condition=Q(revised_at__isnull=False), name="charge_revised"),
            models.Index(fields=["id"], condition=Q(is_rolled_up=False), name="charge_not_rolled_up"),
            models.Index(fields=["id"], condition=Q(lookup="gave_up"), name="charge_lookup_given_up"),
            # Without their second columns, SQLite prefers the index of all of a model's charges.
            models.Index(fields=["model", "cost"], condition=UNPRICED, name="charge_unpriced"),
            models.Index(fields=["model", "unit_rate"], condition=UNCONVERTED, name="charge_unconverted"),
            models.Index(fields=["generation_id"], name="charge_by_generation"),
        ]

    def __str__(self) -> str:
        return f"Charge {self.pk}"

    @property
    def rates(self) -> Rates | None:
        return Rates(**self.prices) if self.prices else None

    @property
    def most_output(self) -> int:
        return self.output_cap if self.output_bound is None else self.output_bound

    @property
    def was_billable(self) -> bool:
        """False for a request that was never sent, or was refused."""
        return not (
            self.cost == self.input_tokens == self.output_tokens == 0 and self.basis == Basis.COMPUTED
        )


class Spend(models.Model):
    """The sums of `Charge.counted` and `likely` for one payer on one day, so that a check reads few rows."""

    # "site", "visitor:<id>", "address:<hash>" or "session:<id>", behind "pretend:" for pretend money.
    payer = models.CharField(max_length=48)
    day = models.DateField(db_index=True)
    counted = MoneyField()
    likely = MoneyField(default=0, db_default=0)
    # The parts of those two that running replies hold.
    held = MoneyField(default=0, db_default=0)
    likely_held = MoneyField(default=0, db_default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["payer", "day"], name="one_spend_per_payer_and_day")]

    def __str__(self) -> str:
        return f"{self.payer} on {self.day}"


class Budget(models.Model):
    class Scope(models.TextChoices):
        SITE = "site", "the whole site"
        VISITOR = "visitor", "each visitor"
        GUEST = "guest", "each guest"
        ADDRESS = "address", "each address that guests come from"
        SESSION = "session", "each chat session"

    class Period(models.TextChoices):
        DAY = "day", "per day"
        MONTH = "month", "per month"

    class Counts(models.TextChoices):
        USUAL = "", "the usual: a cap for the site or an address, else an allowance"
        LIKELY = "likely", "the likely cost (an allowance)"
        WORST = "worst", "the worst case (a hard cap)"

    scope = models.CharField("applies to", max_length=12, choices=Scope)
    visitor = models.ForeignKey(
        Visitor,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="budgets",
        help_text="Only this visitor, in place of that period's budgets for each visitor and each guest.",
    )
    period = models.CharField(max_length=12, choices=Period, default=Period.DAY)
    amount = MoneyField(help_text="In USD.")
    counts = models.CharField(
        max_length=12,
        choices=Counts,
        blank=True,
        db_default="",
        default="",
        help_text="A cap counts the most that a stopped reply can have cost, so the bill cannot pass it. "
        "An allowance counts the cost that the page shows. It also refuses a message that would take the "
        "worst case past five times its amount, so that stops cannot run up a bill.",
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["scope", "period"],
                condition=Q(visitor=None),
                name="one_default_budget",
                violation_error_message="There is already such a budget for that period. Change that one.",
            ),
            models.UniqueConstraint(fields=["visitor", "period"], name="one_budget_per_visitor"),
            models.CheckConstraint(
                condition=Q(visitor=None) | Q(scope="visitor"),
                name="only_visitor_budgets_name_a_visitor",
                violation_error_message="A budget for one visitor must apply to “each visitor”.",
            ),
        ]

    def __str__(self) -> str:
        payer = self.visitor or self.get_scope_display()
        return f"{dollars(self.amount)} {self.get_period_display()} for {payer}"

    @property
    def is_allowance(self) -> bool:
        if self.counts:
            return self.counts == self.Counts.LIKELY
        return self.scope not in (self.Scope.SITE, self.Scope.ADDRESS)


class BudgetAlert(models.Model):
    """A budget reached a level in one period. The row is what keeps its email from being sent twice."""

    # Names the budget by its terms, since not every budget is a row, and a raised one should warn anew.
    key = models.CharField(max_length=80)
    starts_on = models.DateField()
    percent = models.PositiveSmallIntegerField()
    has_refused = models.BooleanField()
    text = models.TextField()
    # When to try sending the email; empty once it is sent, or if there is none to send.
    email_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["starts_on", "key", "percent"], name="one_alert")]

    def __str__(self) -> str:
        return self.text


class Correction(models.Model):
    """An operator's change to past charges."""

    class Action(models.TextChoices):
        REPRICE = "reprice", "Reprice at today's prices and unit rates"
        RELEASE = "release", "Release what caps have only reserved"

    at = models.DateTimeField("when", default=timezone.now)
    # A name, so that the record outlives the account.
    operator = models.CharField(max_length=150)
    action = models.CharField(max_length=12, choices=Action)
    chosen = models.TextField("charges chosen")
    changed = models.IntegerField("charges changed", default=0)
    cost_change = MoneyField(default=0)
    counted_change = MoneyField(default=0)

    class Meta:
        default_permissions = ("add", "view")

    def __str__(self) -> str:
        return f"Correction {self.pk}"


class EarlierFigures(models.Model):
    """A charge as it stood before a correction."""

    correction = models.ForeignKey(Correction, models.PROTECT, related_name="earlier")
    charge = models.ForeignKey(Charge, models.CASCADE, related_name="earlier")
    basis = models.CharField(max_length=12, choices=Basis)
    cost = MoneyField(null=True)
    ceiling = MoneyField(null=True)
    counted = MoneyField()
    prices = models.JSONField(null=True)
    unit_rate = MoneyField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Charge {self.charge_id} before correction {self.correction_id}"


class Audit(models.Model):
    """The latest comparison of a provider's own list of calls with the ledger."""

    provider = models.OneToOneField(Provider, models.CASCADE, related_name="audit")
    ran_at = models.DateTimeField(default=timezone.now)
    calls = models.IntegerField("calls listed", default=0)
    # How many charges with no id it found the call of.
    matched = models.IntegerField(default=0)
    # Why not all of the list could be checked.
    problem = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Audit of {self.provider}"


class Discrepancy(models.Model):
    """A call on the provider's bill that has no charge, or whose charge says something else."""

    audit = models.ForeignKey(Audit, models.CASCADE, related_name="discrepancies")
    charge = models.ForeignKey(Charge, models.DO_NOTHING, null=True, db_constraint=False, related_name="+")
    generation_id = models.TextField()
    called_at = models.DateTimeField(null=True)
    provider_cost = models.BigIntegerField()
    provider_unit = models.CharField(max_length=40)
    input_tokens = models.IntegerField(null=True)
    output_tokens = models.IntegerField(null=True)
    # For a call with no charge, the ids of the charges that never learnt their call's id and could be it.
    possible_charges = models.JSONField(default=list)
    is_dismissed = models.BooleanField("dismissed", default=False)

    class Meta:
        verbose_name_plural = "discrepancies"

    def __str__(self) -> str:
        return self.generation_id

    def billed(self) -> str:
        return f"{exact(self.provider_cost)} {self.provider_unit}"

    def in_the_ledger(self) -> str:
        charge = self.charge
        if charge is None and self.possible_charges:
            named = " or ".join(map(str, self.possible_charges[:_MOST_CHARGES_NAMED]))
            others = " or another" if self.possible_charges[_MOST_CHARGES_NAMED:] else ""
            return f"may be charge {named}{others}, which ended before its id arrived; no match is certain"
        if charge is None:
            return "no record here"
        if charge.provider_cost is None:
            return f"charge {charge.pk} has no figure from the provider"
        return f"charge {charge.pk} says {exact(charge.provider_cost)} {charge.provider_unit}"


class Worker(models.Model):
    """A serving process. It is alive for as long as its count of beats keeps rising."""

    id = models.CharField(primary_key=True, max_length=32)
    beats = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return self.pk
