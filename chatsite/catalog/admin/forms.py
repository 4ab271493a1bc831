"""The admin's forms for a provider and a price. A stored key can be replaced or removed, but never read."""

from collections.abc import Callable
from typing import Any, TypeVar

from django import forms
from django.utils import timezone

from chatsite import slips
from chatsite.catalog import keys
from chatsite.catalog.models import Provider
from chatsite.fields import SlipCheckingForm
from chatsite.upstream.endpoint import clean_api_key, clean_base_url
from chatsite.upstream.profiles import (
    OVERRIDABLE,
    PROFILES,
    Protocol,
    profile_for_url,
    usual_protocol,
    with_overrides,
)

Value = TypeVar("Value")


class PriceForm(SlipCheckingForm):
    slip_checks = {
        **dict.fromkeys(("input", "output", "cache_write", "reasoning"), slips.in_price),
        **dict.fromkeys(("request", "search"), slips.in_fee),
        "cached_input": slips.in_cached_price,
    }


class ProviderForm(SlipCheckingForm):
    slip_checks = {"unit_rate": slips.in_unit_rate}

    api_key = forms.CharField(
        label="API key",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password", "class": "vTextField"}),
        help_text="Stored encrypted and never shown again. Leave it empty to keep the stored one.",
    )
    remove_key = forms.BooleanField(label="Remove the stored key", required=False)

    class Meta:
        model = Provider
        fields = ("name", "profile", "base_url", "protocol", "overrides", "unit_rate", "is_enabled")
        widgets = {"overrides": forms.Textarea({"rows": 3, "cols": 60})}
        help_texts = {
            "base_url": "Leave it empty to use the profile's. Changing it clears the stored key.",
            "overrides": f'JSON, such as {{"stream_options": false}}. Fields: {", ".join(OVERRIDABLE)}.',
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._old_url = self.instance.base_url
        if "base_url" in self.fields:
            self.fields["base_url"].required = False
            self.fields["profile"] = forms.ChoiceField(
                choices=[("", "By the URL"), *((name, each.label) for name, each in PROFILES.items())],
                required=False,
            )
            self.fields["protocol"] = forms.ChoiceField(
                choices=[("", "The provider's usual one"), *((each.value, each.value) for each in Protocol)],
                required=False,
            )
            if not self.instance.pk:
                self.initial["profile"] = self.initial["protocol"] = ""

    @property
    def has_moved(self) -> bool:
        return bool(self._old_url) and self.instance.base_url != self._old_url

    def clean_api_key(self) -> str:
        return _validated(clean_api_key, self.cleaned_data["api_key"])

    def clean_base_url(self) -> str:
        profile = PROFILES.get(self.data.get("profile", ""))
        typed = self.cleaned_data["base_url"] or (profile.base_url if profile else "")
        if not typed:
            raise forms.ValidationError("Give the provider's URL, or choose a profile that has one.")
        return _validated(clean_base_url, typed)

    def clean_overrides(self) -> dict[str, Any]:
        overrides: dict[str, Any] = self.cleaned_data["overrides"] or {}
        _validated(lambda given: with_overrides(PROFILES["generic"], given), overrides)
        return overrides

    def clean(self) -> None:
        super().clean()
        data = self.cleaned_data
        if "base_url" in self.fields and not data.get("profile"):
            data["profile"] = profile_for_url(data.get("base_url", "")).name
        if "protocol" in self.fields and not data.get("protocol"):
            data["protocol"] = usual_protocol(PROFILES[data["profile"]], data.get("base_url", "")).value

    def save(self, commit: bool = True) -> Any:
        api_key = self.cleaned_data.get("api_key")
        # Otherwise whoever may edit the URL could have the key sent to a server of their own.
        if api_key or self.has_moved or self.cleaned_data.get("remove_key"):
            self.instance.encrypted_key = keys.encrypt(api_key or "")
        self.instance.prices_due_at = timezone.now()
        return super().save(commit)


def _validated(clean: Callable[[Any], Value], given: Any) -> Value:
    try:
        return clean(given)
    except ValueError as error:
        raise forms.ValidationError(str(error)) from None
