from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth import views as auth_views
from django.contrib.auth.models import User
from django.db import IntegrityError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from chatsite.accounts import forms, invitations, password_links
from chatsite.config import Access

_BACKEND = "django.contrib.auth.backends.ModelBackend"


class SignIn(auth_views.LoginView):
    form_class = forms.SignInForm
    template_name = "accounts/sign_in.html"

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(**context, admits_guests=settings.CHATSITE.access != Access.ACCOUNTS)

    def get_redirect_url(self, *arguments: Any) -> str:
        """With no `next`, the chat that they came from: its address changes after its links are drawn."""
        site, referrer = self.request.build_absolute_uri("/"), self.request.headers.get("Referer", "")
        is_from_chat = referrer.startswith(f"{site}c/")
        return super().get_redirect_url(*arguments) or (referrer if is_from_chat else "")


class SignOut(auth_views.LogoutView):
    """Only a POST signs out. Opening the address asks first."""

    http_method_names = ["get", "head", "post", "options"]
    template_name = "accounts/sign_out.html"

    def post(self, request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponse:
        response = super().post(request, *arguments, **named)
        # In local mode the browser stays the visitor, and so keeps its drafts.
        if settings.CHATSITE.access is not Access.LOCAL:
            response["Clear-Site-Data"] = '"storage"'
        return response


class ChangePassword(auth_views.PasswordChangeView):
    form_class = forms.ChangeForm
    template_name = "accounts/password.html"
    success_url = reverse_lazy("accounts:password_changed")

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"request": self.request}


class Recover(auth_views.PasswordResetConfirmView):
    form_class = forms.RecoveryForm
    template_name = "accounts/recover.html"
    token_generator = password_links.tokens
    success_url = "/"
    post_reset_login = True
    post_reset_login_backend = _BACKEND

    def get_user(self, uidb64: str) -> User | None:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def render_to_response(self, context: dict[str, Any], **options: Any) -> HttpResponse:
        return super().render_to_response(context, **options) if self.validlink else _dead_link(self.request)


@never_cache
@sensitive_post_parameters()
def join(request: HttpRequest, token: str) -> HttpResponse:
    invitation = invitations.find(token)
    if invitation is None:
        return _dead_link(request)
    is_mailed = invitation.is_operator and settings.CHATSITE.email
    form_class = forms.JoinFormWithEmail if is_mailed else forms.JoinForm
    form = form_class(request.POST if request.method == "POST" else None)
    if form.is_valid():
        user = form.save(commit=False)
        try:
            if not invitations.accept(invitation, user):
                return _dead_link(request)
        except IntegrityError:
            form.add_error("username", user.unique_error_message(User, ["username"]))
        else:
            login(request, user, _BACKEND)
            return redirect("admin:index" if user.is_staff else "/")
    return render(request, "accounts/join.html", {"form": form, "invitation": invitation})


def _dead_link(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/dead_link.html", status=404)
