"""A column of money that is edited in dollars, and a form that questions unlikely amounts."""

from typing import TYPE_CHECKING, Any, ClassVar

from django import forms
from django.db import models

from chatsite import money
from chatsite.slips import SlipCheck


class DollarsInput(forms.Field):
    def prepare_value(self, value: Any) -> Any:
        return money.exact(value) if isinstance(value, int) else value

    def to_python(self, value: Any) -> int | None:
        if value is None or not value.strip():
            return None
        try:
            return money.parse_amount(value)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error


class SlipCheckingForm(forms.ModelForm):  # type: ignore[type-arg]
    """Refuses a changed amount that looks mistyped, until `confirm_amounts` is ticked."""

    slip_checks: ClassVar[dict[str, SlipCheck]] = {}

    confirm_amounts = forms.BooleanField(label="Save it as typed", required=False, widget=forms.HiddenInput)

    def clean(self) -> None:
        super().clean()
        for name, check in self.slip_checks.items():
            amount = self.cleaned_data.get(name)
            if amount and amount != self.initial.get(name) and (slip := check(amount)):
                self.fields["confirm_amounts"].widget = forms.CheckboxInput()
                if not self.cleaned_data.get("confirm_amounts"):
                    self.add_error(name, slip)


if TYPE_CHECKING:
    # django-stubs works out int or int | None only for its own field classes.
    MoneyField = models.BigIntegerField
else:

    class MoneyField(models.BigIntegerField):
        def formfield(self, **kwargs: Any) -> forms.Field:
            # Skips the integer field's own form options, and the number widget that the admin gives it.
            kwargs |= {"form_class": DollarsInput, "widget": forms.TextInput({"inputmode": "decimal"})}
            return models.Field.formfield(self, **kwargs)
