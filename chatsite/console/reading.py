"""The one way to visitors' words. It checks the permission and writes the log."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission
from django.http import HttpRequest

from chatsite.chat.models import Chat
from chatsite.console.models import Reading

COST_REVIEWERS = "Cost reviewers"
_REVIEWERS_MAY = {
    "ledger": ["view_charge", "view_chatsession", "view_budget", "view_discrepancy"],
    "accounts": ["view_visitor"],
}


def may_read(request: HttpRequest) -> bool:
    return request.user.has_perm("chat.read_chats")


def log_reading(request: HttpRequest, part: Reading.Part, sessions: Iterable[UUID] = ()) -> None:
    Reading.objects.create(
        user_id=request.user.pk,
        reader=request.user.get_username(),
        part=part,
        place=request.get_full_path(),
        sessions=" ".join(map(str, sessions)),
    )


def titles(request: HttpRequest, sessions: Iterable[UUID]) -> dict[UUID, str]:
    """Nothing for an operator without the permission, or for a deleted chat."""
    found = titles_of(sessions) if may_read(request) else {}
    if found:
        log_reading(request, Reading.Part.TITLES, found)
    return found


def titles_of(sessions: Iterable[UUID]) -> dict[UUID, str]:
    return dict(Chat.objects.filter(pk__in=list(sessions)).values_list("pk", "title"))


def create_cost_reviewers(**_: Any) -> None:
    """After migrating. A group that exists is left as the operator has made it."""
    group, is_new = Group.objects.get_or_create(name=COST_REVIEWERS)
    if is_new:
        for label, codenames in _REVIEWERS_MAY.items():
            # Apps later in the list have not had their permissions made yet.
            create_permissions(apps.get_app_config(label), verbosity=0)
            group.permissions.add(
                *Permission.objects.filter(content_type__app_label=label, codename__in=codenames)
            )
