"""A column of money that is edited in dollars."""

from typing import TYPE_CHECKING, Any

from django import forms
from django.db import models

from chatsite import money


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


if TYPE_CHECKING:
    # django-stubs works out int or int | None only for its own field classes.
    MoneyField = models.BigIntegerField
else:

    class MoneyField(models.BigIntegerField):
        def formfield(self, **kwargs: Any) -> forms.Field:
            # Skips the integer field's own form options, and the number widget that the admin gives it.
            kwargs |= {"form_class": DollarsInput, "widget": forms.TextInput({"inputmode": "decimal"})}
            return models.Field.formfield(self, **kwargs)
