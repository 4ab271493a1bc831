"""Corrections in the admin: choose charges, see what would change, then confirm."""

import re
from datetime import datetime, time
from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.utils import timezone
from django.utils.formats import date_format

from chatsite.catalog.models import Model, Provider
from chatsite.ledger import corrections
from chatsite.ledger.models import Charge, Correction
from chatsite.ledger.totals import Total
from chatsite.money import dollars

_DAY = {"required": False, "widget": forms.DateInput({"type": "date"}, "%Y-%m-%d")}
_MOST_NUMBERS = 500


class ModelAtProviderField(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, model: Any) -> str:
        return f"{model.name} at {model.provider}"


class CorrectionForm(forms.Form):
    action = forms.ChoiceField(
        choices=Correction.Action,
        widget=forms.RadioSelect,
        initial="reprice",
        help_text="To reprice, set the right price or unit rate first. "
        "A cost that the provider reported in dollars never changes.",
    )
    provider = forms.ModelChoiceField(Provider.objects.order_by("name"), required=False, empty_label="Any")
    model = ModelAtProviderField(
        Model.objects.select_related("provider").order_by("-is_enabled", "name"),
        required=False,
        empty_label="Any",
    )
    first_day = forms.DateField(**_DAY)  # type: ignore[arg-type]
    last_day = forms.DateField(**_DAY)  # type: ignore[arg-type]
    numbers = forms.CharField(
        label="Only charges", required=False, help_text="Their numbers, such as 12, 15."
    )

    def clean_numbers(self) -> list[int]:
        words = re.findall(r"[^\s,;#]+", self.cleaned_data["numbers"])
        if len(words) > _MOST_NUMBERS or not all(re.fullmatch("[0-9]{1,18}", word) for word in words):
            raise forms.ValidationError(
                f"Give up to {_MOST_NUMBERS} whole numbers, with commas between them."
            )
        return list(map(int, words))

    def charges(self) -> QuerySet[Charge]:
        chosen = self.cleaned_data
        start, end = (
            day and timezone.make_aware(datetime.combine(day, moment))
            for day, moment in ((chosen["first_day"], time.min), (chosen["last_day"], time.max))
        )
        filters = {"provider": chosen["provider"], "model": chosen["model"], "pk__in": chosen["numbers"]}
        filters |= {"created_at__gte": start, "created_at__lte": end}
        return Charge.objects.filter(**{name: value for name, value in filters.items() if value})

    def description(self) -> str:
        given = [(self[name].label, value) for name, value in self.cleaned_data.items() if name != "action"]
        return "; ".join(f"{label}: {_in_words(value)}" for label, value in given if value) or "All"


@admin.register(Correction)
class CorrectionAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["when", "operator", "what", "chosen", "cost", "counted"]
    list_display_links = None

    @admin.display(ordering="at")
    def when(self, correction: Correction) -> str:
        return date_format(timezone.localtime(correction.at), "j M Y, H:i")

    @admin.display(ordering="action")
    def what(self, correction: Correction) -> str:
        return _outcome(correction)

    @admin.display(description="change in cost")
    def cost(self, correction: Correction) -> str:
        return _signed(correction.cost_change)

    @admin.display(description="in what caps count")
    def counted(self, correction: Correction) -> str:
        return _signed(correction.counted_change)

    def has_change_permission(self, request: HttpRequest, obj: Correction | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Correction | None = None) -> bool:
        return False

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        form = CorrectionForm(request.GET or None)
        context = self.admin_site.each_context(request) | {"title": "Correct past charges", "form": form}
        if form.is_valid():
            found = corrections.preview(form.cleaned_data["action"], form.charges())
            summary = f"{found.changed} {found.after} {found.counted_change}"
            # Prices or charges may have changed since the operator saw the preview.
            if request.POST.get("summary") == summary and found.changed:
                return self._apply(request, form)
            context |= {
                "preview": found,
                "summary": summary,
                "verb": form.cleaned_data["action"].capitalize(),
                "counted_change": _signed(found.counted_change),
                "examples": [(old, Total.of(old), Total.of(new), new) for old, new in found.examples],
            }
        return render(request, "admin/ledger/correction/add.html", context)

    def _apply(self, request: HttpRequest, form: CorrectionForm) -> HttpResponse:
        action, operator = form.cleaned_data["action"], request.user.get_username()
        correction = Correction(operator=operator, action=action, chosen=form.description())
        corrections.correct(correction, form.charges())
        self.message_user(request, f"{_outcome(correction)}.")
        return redirect("admin:ledger_correction_changelist")


def _in_words(value: object) -> str:
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _outcome(correction: Correction) -> str:
    return f"{correction.action.capitalize()}d {correction.changed:,} charge{pluralize(correction.changed)}"


def _signed(units: int) -> str:
    return f"{'−' if units < 0 else '+' if units else ''}{dollars(abs(units))}"
