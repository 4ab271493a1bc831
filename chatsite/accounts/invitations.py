"""Single-use links that create an account, and the operators who may make them."""

import secrets
from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from chatsite.accounts.models import Invitation, digest


def first_operator_path() -> str | None:
    """The path of a new link that creates the first operator, or None if there is one."""
    if has_operator():
        return None
    return issue(Invitation(note="the first operator", is_operator=True)).path


def has_operator() -> bool:
    return _operators().exists()


def is_operator(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.is_superuser


@transaction.atomic
def are_the_last_operators(users: Iterable[User]) -> bool:
    """Ask in the transaction that removes them, whose lock keeps two operators from removing each other."""
    able = set(_operators().filter(is_staff=True).order_by("pk").select_for_update())
    return bool(able) and able <= set(users)


def issue(invitation: Invitation) -> Invitation:
    token = secrets.token_urlsafe(24)
    invitation.token_digest = digest(token)
    invitation.save()
    invitation.path = reverse("accounts:join", args=[token])
    return invitation


def find(token: str) -> Invitation | None:
    return usable().filter(token_digest=digest(token)).first()


def usable() -> QuerySet[Invitation]:
    """An invitation lasts only while whoever made it is an operator, and a first link until there is one."""
    current = Invitation.objects.filter(expires_at__gt=timezone.now())
    if has_operator():
        return current.filter(invited_by__in=_operators())
    return current.filter(invited_by=None)


@transaction.atomic
def accept(invitation: Invitation, user: User) -> bool:
    """Saves the user, unless the link was used meanwhile. Hash their password before this transaction."""
    # Each start prints another first link, and together they make one operator.
    same = {"pk": invitation.pk} if invitation.invited_by_id else {"invited_by": None}
    claimed, _ = Invitation.objects.filter(**same).delete()
    if not claimed:
        return False
    user.is_superuser = invitation.is_operator
    user.is_staff = invitation.is_operator or invitation.group is not None
    user.save()
    if invitation.group:
        user.groups.add(invitation.group)
    return True


def _operators() -> QuerySet[User]:
    return User.objects.filter(is_active=True, is_superuser=True)
