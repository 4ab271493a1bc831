"""What follows from a sign-in, a sign-out, or a change to a user or a visitor."""

from uuid import uuid4

from axes.utils import reset as forget_failures
from django.conf import settings
from django.contrib.auth import SESSION_KEY, user_logged_in
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db.models import Q
from django.db.models.signals import post_delete, post_save, pre_save
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone

from chatsite.accounts import password_links
from chatsite.accounts.handover import announce, hand_over
from chatsite.accounts.identity import COOKIE_NAME, Caller, guest_key, user_key
from chatsite.accounts.models import Invitation, Visitor
from chatsite.config import Access


@receiver(user_logged_in)
def adopt_guest(request: HttpRequest, user: User, **_: object) -> None:
    cookie = request.COOKIES.get(COOKIE_NAME)
    # In local mode the browser stays the visitor, whoever signs in to the admin.
    if cookie and settings.CHATSITE.access is not Access.LOCAL:
        if guest := Caller(guest_key(cookie)).find_visitor():
            hand_over(guest, Caller(user_key(user.pk), user_id=user.pk).visitor())
        else:
            announce(guest_key(cookie))


# Not user_logged_out, which is sent while the session still stands, and not when one expires or is replaced.
@receiver(post_delete, sender=Session)
def announce_ended_session(instance: Session, **_: object) -> None:
    if user_id := instance.get_decoded().get(SESSION_KEY):
        announce(user_key(user_id))


@receiver([post_save, post_delete], sender=User)
def announce_changed_user(instance: User, **_: object) -> None:
    announce(user_key(instance.pk))


@receiver(pre_save, sender=User)
def follow_changed_access(instance: User, raw: bool, **_: object) -> None:
    stored = None if raw else User.objects.filter(pk=instance.pk).first()
    if stored and stored.password != instance.password:
        forget_failures(username=instance.username)
    # On reactivation too, since a user may have been deactivated by SQL or by an earlier release.
    if stored and stored.is_active != instance.is_active:
        _end_sign_ins(instance)
        password_links.withdraw(instance)
        Invitation.objects.filter(invited_by=instance).delete()


@receiver(post_delete, sender=User)
def retire_visitor(instance: User, **_: object) -> None:
    """A database loaded from a dump may give this id to a new user, who must not find these chats."""
    Visitor.objects.filter(key=user_key(instance.pk)).update(key=user_key(f"former-{uuid4().hex}"))


@receiver(post_save, sender=Visitor)
def unblock_browsers_too(instance: Visitor, created: bool, **_: object) -> None:
    if not (created or instance.is_blocked):
        linked = Visitor.objects.filter(Q(pk=instance.pk) | Q(block_passed_to=instance))
        linked.update(is_blocked=False, block_passed_to=None)


def _end_sign_ins(user: User) -> None:
    """Django names a session's user only inside its signed data."""
    current = Session.objects.filter(expire_date__gte=timezone.now())
    keys = [each.pk for each in current.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    Session.objects.filter(pk__in=keys).delete()
