from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html_join

from chatsite.catalog.admin.forms import PriceForm
from chatsite.catalog.admin.prices import library_age, offer_repricing, price_lines
from chatsite.catalog.models import Model, Price
from chatsite.catalog.pricing import refresh_soon
from chatsite.catalog.rates import PriceSource
from chatsite.money import exact


class OperatorPriceInline(admin.StackedInline):  # type: ignore[type-arg]
    model = Price
    max_num = 1
    form = PriceForm
    fields = (
        ("input", "output"),
        ("cached_input", "cache_write"),
        "reasoning",
        ("request", "search"),
        "confirm_amounts",
    )
    verbose_name = verbose_name_plural = "your own price, in USD per million tokens"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Price]:
        return Price.objects.filter(source=PriceSource.OPERATOR)


class ModelAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = (
        "name",
        "label",
        "provider",
        "price",
        "source",
        "context_window",
        "is_enabled",
        "is_default",
    )
    list_filter = ("is_enabled", "provider")
    search_fields = ("name", "label")
    ordering = ("-provider__is_enabled", "-is_default", "-is_enabled", "name")
    readonly_fields = ("known_prices",)
    inlines = (OperatorPriceInline,)
    actions = ("enable", "disable")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Model]:
        return Model.objects.select_related("provider").prefetch_related("prices")

    def get_readonly_fields(self, request: HttpRequest, obj: Model | None = None) -> Any:
        # Its prices, calibration and history belong to this id at this provider.
        return ("provider", "name", "known_prices") if obj else ()

    def save_model(self, request: HttpRequest, obj: Model, form: Any, change: bool) -> None:
        if obj.is_default:
            Model.objects.update(is_default=False)
        obj.save()
        obj.provider.forget_refused_windows()
        refresh_soon([obj.provider_id])

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        super().save_formset(request, form, formset, change)
        if formset.has_changed():
            offer_repricing(request, form.instance)

    @admin.action(description="Enable selected models", permissions=["change"])
    def enable(self, request: HttpRequest, models: QuerySet[Model]) -> None:
        _set_enabled(models, is_enabled=True)

    @admin.action(description="Disable selected models", permissions=["change"])
    def disable(self, request: HttpRequest, models: QuerySet[Model]) -> None:
        _set_enabled(models, is_enabled=False)

    @admin.display(description="price per million tokens")
    def price(self, model: Model) -> str:
        rates = model.rates()
        return f"${exact(rates.input)} in, ${exact(rates.output)} out" if rates else "unknown"

    @admin.display(description="price source")
    def source(self, model: Model) -> str | None:
        rates = model.rates()
        return PriceSource(rates.source).label if rates else None

    @admin.display(description="known prices, the first in use")
    def known_prices(self, model: Model) -> str:
        blocks = []
        for rates in model.known_rates(model.provider.endpoint(model.name)):
            age = library_age(model.provider) if rates.source == PriceSource.LIBRARY else ""
            lines = format_html_join("", "<br>{}", ((line,) for line in [*price_lines(rates), age] if line))
            blocks.append((PriceSource(rates.source).label, lines))
        return format_html_join("", "<p><b>{}</b>{}</p>", blocks) or "None yet."


def _set_enabled(models: QuerySet[Model], *, is_enabled: bool) -> None:
    chosen = list(models)
    for model in chosen:
        model.is_enabled = is_enabled
        model.save(update_fields=["is_enabled"])
    refresh_soon([model.provider_id for model in chosen])
