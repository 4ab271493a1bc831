from django.db import models
from django.utils import timezone

from chatsite.catalog import keys
from chatsite.catalog.guesses import completed
from chatsite.catalog.rates import PriceSource, Rates
from chatsite.fields import MoneyField
from chatsite.upstream.endpoint import Endpoint
from chatsite.upstream.prices import AMOUNTS
from chatsite.upstream.profiles import PROFILES, Protocol, for_model, with_overrides

PRICE_FIELDS = (*AMOUNTS, "tiers", "is_certain")


def profile_choices() -> list[tuple[str, str]]:
    return [(name, profile.label) for name, profile in PROFILES.items()]


class Origin(models.TextChoices):
    ADMIN = "admin", "added here"
    ENVIRONMENT = "environment", "from the environment"
    DEMO = "demo", "the demo gateway"


class Provider(models.Model):
    name = models.CharField(max_length=100)
    base_url = models.CharField("base URL", max_length=2100)
    encrypted_key = models.TextField(blank=True, editable=False)
    profile = models.CharField(max_length=20, choices=profile_choices, default="generic")
    protocol = models.CharField(
        max_length=20, choices=[(each.value, each.value) for each in Protocol], default=Protocol.CHAT.value
    )
    overrides = models.JSONField(default=dict, blank=True)
    unit_rate = MoneyField(
        null=True, blank=True, help_text="USD per unit, for a provider that bills in its own unit."
    )
    origin = models.CharField(max_length=20, choices=Origin, default=Origin.ADMIN, editable=False)
    is_enabled = models.BooleanField("enabled", default=True)
    # What the last start took from the environment, so that the next can take it back.
    started_with = models.JSONField(default=dict, editable=False)
    prices_due_at = models.DateTimeField(default=timezone.now, editable=False)
    listing_error = models.TextField(blank=True, editable=False)
    # The newest price change that genai-prices knew of when it was last asked.
    library_date = models.DateField(null=True, editable=False)

    def __str__(self) -> str:
        return self.name

    def endpoint(self, model_name: str = "") -> Endpoint:
        profile = with_overrides(for_model(PROFILES[self.profile], model_name), self.overrides)
        return Endpoint(self.base_url, keys.decrypt(self.encrypted_key), profile, Protocol(self.protocol))

    def forget_refused_windows(self) -> None:
        """A new key or a restarted server may allow more. Call it in a transaction that saves a row."""
        self.models.update(refused_window=None, refused_at=None)


class Model(models.Model):
    provider = models.ForeignKey(Provider, models.CASCADE, related_name="models")
    name = models.CharField("model id", max_length=200)
    label = models.CharField(max_length=200, blank=True)
    is_enabled = models.BooleanField("enabled", default=True)
    is_default = models.BooleanField("default", default=False)
    context_window = models.PositiveIntegerField(null=True, blank=True, help_text="In tokens.")
    max_output_tokens = models.PositiveIntegerField(
        null=True, blank=True, help_text="A lower output cap than the site's, for this model."
    )
    # The window that the provider last named in a refusal. It may be a key's limit, so it is forgotten.
    refused_window = models.PositiveIntegerField(null=True, editable=False)
    refused_at = models.DateTimeField(null=True, editable=False)
    # How this model's tokens relate to text; see ledger.tokens.
    calibration = models.JSONField(default=dict, editable=False)
    # The demo gateway's {state, progress, detail} while the model is not ready to answer.
    preparation = models.JSONField(null=True, editable=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["provider", "name"], name="one_row_per_model")]

    def __str__(self) -> str:
        return self.label or self.name

    def rates(self) -> Rates | None:
        """The price in force."""
        endpoint = self.provider.endpoint(self.name)
        known = self.known_rates(endpoint)
        return completed(known[0], known[1:], self.name, endpoint.profile) if known else None

    def known_rates(self, endpoint: Endpoint) -> list[Rates]:
        """What each source says, in order of preference."""
        known = [price.rates() for price in self.prices.all()]
        if endpoint.hosts_itself(self.name):
            known.append(Rates(PriceSource.SELF_HOSTED.value, 0, 0))
        return sorted(known, key=lambda rates: PriceSource.values.index(rates.source))


class Price(models.Model):
    """What one source says a model costs, in USD per million tokens."""

    model = models.ForeignKey(Model, models.CASCADE, related_name="prices")
    source = models.CharField(max_length=20, choices=PriceSource, default=PriceSource.OPERATOR)
    input = MoneyField()
    output = MoneyField()
    cached_input = MoneyField(null=True, blank=True)
    cache_write = MoneyField(null=True, blank=True)
    reasoning = MoneyField(null=True, blank=True)
    request = MoneyField("fee per request", null=True, blank=True)
    search = MoneyField("fee per search", null=True, blank=True)
    tiers = models.JSONField(default=list, editable=False)
    is_certain = models.BooleanField(default=True, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["model", "source"], name="one_price_per_source")]

    def __str__(self) -> str:
        return self.get_source_display()

    def rates(self) -> Rates:
        return Rates(self.source, **{name: getattr(self, name) for name in PRICE_FIELDS})
