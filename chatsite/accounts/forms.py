from typing import Any

from django import forms
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth import authenticate
from django.contrib.auth.forms import (
    AuthenticationForm,
    PasswordChangeForm,
    SetPasswordForm,
    UserCreationForm,
)
from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _


class _Brief(forms.BaseForm):
    """Django's forms, with one line of help in place of its list of rules."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.label_suffix = ""
        for name, field in self.fields.items():
            is_new_password = name.endswith("password1")
            field.help_text = _("At least 10 characters, and not a common one.") if is_new_password else ""

    def validate_password_for_user(self, user: User, password_field_name: str = "password2") -> None:
        """Django reports a weak password under its confirmation."""
        super().validate_password_for_user(user, password_field_name.replace("2", "1"))  # type: ignore[misc]


class _AnyLetterCase(forms.BaseForm):
    def clean_username(self) -> str:
        """Phones capitalise the first letter."""
        typed: str = self.cleaned_data["username"]
        matches = list(User.objects.filter(username__iexact=typed).values_list("username", flat=True)[:2])
        return matches[0] if len(matches) == 1 else typed


class SignInForm(_Brief, _AnyLetterCase, AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {
        "invalid_login": _("The username or the password is wrong.")
    }


class AdminSignInForm(_AnyLetterCase, AdminAuthenticationForm):
    error_messages = AdminAuthenticationForm.error_messages | {
        "invalid_login": "The username or the password is wrong, or this account can only chat."
    }


class JoinForm(_Brief, UserCreationForm):  # type: ignore[type-arg]
    pass


class JoinFormWithEmail(JoinForm):
    """For an operator of a site that mails its budget alerts."""

    email = forms.EmailField(label=_("Email for budget alerts (optional)"), required=False, max_length=254)

    class Meta(UserCreationForm.Meta):
        fields = ("username", "email")


class RecoveryForm(_Brief, SetPasswordForm):  # type: ignore[type-arg]
    pass


class ChangeForm(_Brief, PasswordChangeForm):
    def __init__(self, *arguments: Any, request: HttpRequest, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._request = request

    def clean_old_password(self) -> str:
        """Checked as a sign-in, so that guessing it here runs into the same lock-out."""
        password: str = self.cleaned_data["old_password"]
        if not authenticate(self._request, username=self.user.get_username(), password=password):
            raise forms.ValidationError(self.error_messages["password_incorrect"], "password_incorrect")
        return password
