"""Operators invite people, and help those who cannot sign in."""

from datetime import timedelta
from typing import Any

from axes.utils import reset as forget_failures
from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from chatsite.accounts import invitations, password_links
from chatsite.accounts.forms import AdminSignInForm
from chatsite.accounts.models import Invitation
from chatsite.accounts.submissions import keep_for_reloads

_NO_OPERATOR_LEFT = "That would leave the site with no operator. Make someone else an operator first."

admin.site.login_form = AdminSignInForm


def _show_links(request: HttpRequest, title: str, paths: dict[str, str]) -> HttpResponse:
    origin = settings.CHATSITE.public_url or request.build_absolute_uri("/").rstrip("/")
    lifetime = timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT)
    context = {
        "title": title,
        "links": {person: origin + path for person, path in paths.items()},
        "days": lifetime.days,
    }
    page = TemplateResponse(request, "accounts/links.html", admin.site.each_context(request) | context)
    return keep_for_reloads(page, lifetime)


@admin.register(Invitation)
class InvitationAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["note", "group", "is_operator", "invited_by", "expires_at"]
    list_select_related = ["group", "invited_by"]
    ordering = ["-expires_at"]
    radio_fields = {"group": admin.VERTICAL}

    def get_queryset(self, request: HttpRequest) -> QuerySet[Invitation]:
        return invitations.usable().order_by(*self.ordering)

    def has_change_permission(self, request: HttpRequest, obj: Invitation | None = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Invitation, form: Any, change: bool) -> None:
        obj.invited_by_id = request.user.pk
        invitations.issue(obj)

    def response_add(self, request: HttpRequest, obj: Invitation, post_url_continue: Any = None) -> Any:
        return _show_links(request, "Invitation link", {obj.note: obj.path})

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        context |= {"show_save_and_add_another": False, "show_save_and_continue": False}
        return super().render_change_form(request, context, *args, **kwargs)


class UserForm(UserChangeForm):  # type: ignore[type-arg]
    def clean(self) -> Any:
        is_operator = all(self.cleaned_data.get(name) for name in ("is_active", "is_staff", "is_superuser"))
        if not is_operator and invitations.are_the_last_operators([self.instance]):
            raise forms.ValidationError(_NO_OPERATOR_LEFT)
        return super().clean()


class UserPasswordForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    def clean(self) -> Any:
        cleaned = super().clean()
        if not self.cleaned_data["set_usable_password"] and invitations.are_the_last_operators([self.user]):
            self.add_error("usable_password", _NO_OPERATOR_LEFT)
        return cleaned


class NoOperatorLeft(Exception):
    pass


admin.site.unregister(User)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    form, change_password_form = UserForm, UserPasswordForm
    list_display = ["username", "is_active", "is_staff", "is_superuser", "last_login"]
    readonly_fields = ["last_login", "date_joined"]
    actions = ["make_recovery_links", "withdraw_recovery_links", "lift_lock_outs"]

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        """Whoever can change users can make themselves an operator."""
        return invitations.is_operator(request)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """People choose their own passwords, and Django's form would hash one while holding the database."""
        return redirect("admin:accounts_invitation_add")

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Both ways to delete ask this, before the confirmation page and again after it."""
        if invitations.are_the_last_operators(objs):
            raise NoOperatorLeft
        return super().get_deleted_objects(objs, request)

    def delete_view(self, request: HttpRequest, *arguments: Any, **named: Any) -> Any:
        return self._keeping_an_operator(super().delete_view, request, *arguments, **named)

    def response_action(self, request: HttpRequest, *arguments: Any, **named: Any) -> Any:
        return self._keeping_an_operator(super().response_action, request, *arguments, **named)

    def _keeping_an_operator(self, view: Any, request: HttpRequest, *arguments: Any, **named: Any) -> Any:
        try:
            with transaction.atomic():
                return view(request, *arguments, **named)
        except NoOperatorLeft:
            self.message_user(request, _NO_OPERATOR_LEFT, "error")
            return redirect("admin:auth_user_changelist")

    @admin.action(description="Make a link to choose a new password", permissions=["change"])
    def make_recovery_links(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        if inactive := ", ".join(user.username for user in users if not user.is_active):
            self.message_user(request, f"Make these users active first: {inactive}.", "error")
            return None
        paths = {user.username: password_links.issue(user) for user in users}
        return _show_links(request, "Link to choose a new password", paths)

    @admin.action(description="Withdraw the link to choose a new password", permissions=["change"])
    def withdraw_recovery_links(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            password_links.withdraw(user)
        self.message_user(request, "Their links no longer work.")

    @admin.action(description="Lift the lock-out after wrong passwords", permissions=["change"])
    def lift_lock_outs(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            forget_failures(username=user.username)
        self.message_user(request, "They can try to sign in again.")
