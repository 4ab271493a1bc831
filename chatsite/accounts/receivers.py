"""Hands a guest's chats to their account, and tells open sockets when a sign-in begins or ends."""

from uuid import uuid4

from django.conf import settings
from django.contrib.auth import SESSION_KEY, user_logged_in
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver
from django.http import HttpRequest

from chatsite.accounts.identity import COOKIE_NAME, Caller, guest_key, user_key
from chatsite.accounts.models import Visitor
from chatsite.accounts.signals import access_changed, guest_signed_in
from chatsite.config import Access


@receiver(user_logged_in)
def adopt_guest(request: HttpRequest, user: User, **_: object) -> None:
    cookie = request.COOKIES.get(COOKIE_NAME)
    # In local mode the browser stays the visitor, whoever signs in to the admin.
    if cookie and settings.CHATSITE.access is not Access.LOCAL:
        if guest := Caller(guest_key(cookie)).find_visitor():
            _hand_over(guest, Caller(user_key(user.pk), user_id=user.pk).visitor())
        _announce(guest_key(cookie))


# Not user_logged_out, which is sent while the session still stands, and not when one expires or is replaced.
@receiver(post_delete, sender=Session)
def announce_ended_session(instance: Session, **_: object) -> None:
    if user_id := instance.get_decoded().get(SESSION_KEY):
        _announce(user_key(user_id))


@receiver([post_save, post_delete], sender=User)
def announce_changed_user(instance: User, **_: object) -> None:
    _announce(user_key(instance.pk))


@receiver(post_delete, sender=User)
def retire_visitor(instance: User, **_: object) -> None:
    """A database loaded from a dump may give this id to a new user, who must not find these chats."""
    Visitor.objects.filter(key=user_key(instance.pk)).update(key=user_key(f"former-{uuid4().hex}"))


@transaction.atomic
def _hand_over(guest: Visitor, visitor: Visitor) -> None:
    """The guest's row stays, empty, so that a block still holds for the browser after it signs out."""
    guest_signed_in.send(Visitor, guest=guest, visitor=visitor)
    if guest.is_blocked:
        visitor.is_blocked = True
        visitor.save(update_fields=["is_blocked"])


def _announce(visitor_key: str) -> None:
    transaction.on_commit(lambda: access_changed.send(Visitor, visitor_key=visitor_key))
