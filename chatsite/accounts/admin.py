"""Operators invite people, and help those who cannot sign in."""

from typing import Any

from axes.utils import reset as forget_failures
from django.conf import settings
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse

from chatsite.accounts import invitations
from chatsite.accounts.models import Invitation


def _is_operator(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.is_superuser


def _show_links(request: HttpRequest, title: str, paths: dict[str, str]) -> HttpResponse:
    origin = settings.CHATSITE.public_url or request.build_absolute_uri("/").rstrip("/")
    context = {
        "title": title,
        "links": {person: origin + path for person, path in paths.items()},
        "days": settings.PASSWORD_RESET_TIMEOUT // 86_400,
    }
    return TemplateResponse(request, "accounts/links.html", admin.site.each_context(request) | context)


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


admin.site.unregister(User)


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin):  # type: ignore[type-arg]
    list_display = ["username", "is_active", "is_staff", "is_superuser", "last_login"]
    readonly_fields = ["last_login", "date_joined"]
    actions = ["make_recovery_links", "lift_lock_outs"]

    def has_change_permission(self, request: HttpRequest, obj: User | None = None) -> bool:
        """Whoever can change users can make themselves an operator."""
        return _is_operator(request)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> HttpResponse:
        """People choose their own passwords, and Django's form would hash one while holding the database."""
        return redirect("admin:accounts_invitation_add")

    @admin.action(description="Make a link to choose a new password", permissions=["change"])
    def make_recovery_links(self, request: HttpRequest, users: QuerySet[User]) -> HttpResponse | None:
        if inactive := ", ".join(user.username for user in users if not user.is_active):
            self.message_user(request, f"Make these users active first: {inactive}.", "error")
            return None
        paths = {user.username: invitations.recovery_path(user) for user in users}
        return _show_links(request, "Link to choose a new password", paths)

    @admin.action(description="Lift the lock-out after wrong passwords", permissions=["change"])
    def lift_lock_outs(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            forget_failures(username=user.username)
        self.message_user(request, "They can try to sign in again.")
