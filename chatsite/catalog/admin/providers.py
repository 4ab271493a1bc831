from typing import Any

from asgiref.sync import async_to_sync
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.html import format_html

from chatsite.catalog import keys
from chatsite.catalog.admin.forms import ProviderForm
from chatsite.catalog.admin.prices import library_age, offer_repricing
from chatsite.catalog.models import Origin, Price, Provider
from chatsite.catalog.pricing import import_models
from chatsite.catalog.rates import PriceSource
from chatsite.upstream.events import UpstreamError
from chatsite.upstream.listing import list_models

_CONNECTION = ("name", "profile", "base_url", "protocol")


class ProviderAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    form = ProviderForm
    list_display = (
        "name",
        "base_url",
        "profile",
        "protocol",
        "key",
        "enabled_models",
        "origin",
        "is_enabled",
    )
    ordering = ("-is_enabled", "name")

    def get_fieldsets(self, request: HttpRequest, obj: Provider | None = None) -> Any:
        fields: list[str] = [*_CONNECTION]
        description = ""
        if obj is None:
            fields += ["api_key"]
        elif obj.origin == Origin.ADMIN and self.has_change_permission(request, obj):
            fields += ["key", "api_key", "remove_key", "enabled_models", "model_list"]
        else:
            fields += ["key", "enabled_models", "model_list"]
            description = "" if obj.origin == Origin.ADMIN else "Its connection is set at every start."
        if obj and obj.library_date:
            fields += ["price_library"]
        return [
            (None, {"fields": [*fields, "is_enabled"], "description": description}),
            ("Billing and quirks", {"fields": ["unit_rate", "confirm_amounts", "overrides"]}),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Provider | None = None) -> Any:
        fixed = _CONNECTION if obj and obj.origin != Origin.ADMIN else ()
        return ("key", "enabled_models", "model_list", "price_library", *fixed)

    def save_model(self, request: HttpRequest, obj: Provider, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        obj.forget_refused_windows()
        if "unit_rate" in form.changed_data:
            offer_repricing(request, obj)
        if form.has_moved:
            Price.objects.filter(model__provider=obj).exclude(source=PriceSource.OPERATOR).delete()
            if not obj.encrypted_key:
                messages.warning(request, "The URL changed, so the stored key was cleared. Enter it again.")

    def response_add(
        self, request: HttpRequest, obj: Provider, post_url_continue: Any = None
    ) -> HttpResponse:
        return self._ask_provider(request, obj) or super().response_add(request, obj, post_url_continue)

    def response_change(self, request: HttpRequest, obj: Provider) -> HttpResponse:
        return self._ask_provider(request, obj) or super().response_change(request, obj)

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        # The stock view is one transaction, which would hold the write lock while the provider answers.
        response = super().changeform_view(request, *args, **kwargs)
        if provider := getattr(response, "provider_to_ask", None):
            _report_on(request, provider, and_import="_import" in request.POST)
        return response

    def _ask_provider(self, request: HttpRequest, provider: Provider) -> HttpResponse | None:
        if not {"_test", "_import"} & request.POST.keys():
            return None
        response = redirect("admin:catalog_provider_change", provider.pk)
        response.provider_to_ask = provider  # type: ignore[attr-defined]
        return response

    @admin.display(description="stored key")
    def key(self, provider: Provider) -> str:
        if not provider.encrypted_key:
            return "none"
        return "stored" if keys.decrypt(provider.encrypted_key) else "unreadable under this secret key"

    @admin.display(description="models")
    def enabled_models(self, provider: Provider) -> str:
        url = f"{reverse('admin:catalog_model_changelist')}?provider__id__exact={provider.pk}"
        enabled = provider.models.filter(is_enabled=True).count()
        return format_html('<a href="{}">{} of {} enabled</a>', url, enabled, provider.models.count())

    @admin.display(description="model list")
    def model_list(self, provider: Provider) -> str:
        error = provider.listing_error
        return f"Could not be read: {error}" if error else "Read every hour, for prices and context windows."

    @admin.display(description="price library")
    def price_library(self, provider: Provider) -> str:
        return library_age(provider)


def _report_on(request: HttpRequest, provider: Provider, *, and_import: bool) -> None:
    """Asks only for the model list, which is free: every paid call must have a Charge."""
    try:
        listed = async_to_sync(list_models)(provider.endpoint())
    except UpstreamError as error:
        cause = error.failure.cause.replace("_", " ")
        messages.error(request, f"Saved, but the connection failed ({cause}): {error.failure.detail}")
        return
    messages.success(request, f"Connected. {provider} lists {len(listed):,} model{pluralize(listed)}.")
    enabled = set(provider.models.filter(is_enabled=True).values_list("name", flat=True))
    if unlisted := enabled - {name for each in listed for name in (each.id, *each.aliases)}:
        messages.warning(request, f"Enabled here but not on its list: {', '.join(sorted(unlisted))}.")
    if and_import:
        added = import_models(provider, listed)
        imported = f"Imported {added:,} new model{pluralize(added)}."
        messages.success(request, f"{imported} Enable the ones that visitors may use.")
