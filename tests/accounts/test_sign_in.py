"""Signing in, lock-outs and changing a password."""

import asyncio
from datetime import timedelta
from uuid import uuid4

import pytest
from axes.models import AccessAttempt
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from chatsite.accounts.identity import identify
from chatsite.accounts.jobs import delete_expired
from chatsite.accounts.password_queue import WAITING_PER_ADDRESS, PasswordQueue
from chatsite.config import Access
from tests.accounts.people import PASSWORD

SIGN_IN = "/accounts/sign-in/"
NEW_PASSWORD = "nine yellow teapots"


@pytest.fixture
def user(db):
    return User.objects.create_superuser("ada", password=PASSWORD)


def attempt(password, *, name="ada", path=SIGN_IN, address="203.0.113.1"):
    return Client(REMOTE_ADDR=address).post(path, {"username": name, "password": password}).status_code


def change(client, old, new=NEW_PASSWORD):
    return client.post(
        "/accounts/password/", {"old_password": old, "new_password1": new, "new_password2": new}
    )


@pytest.mark.parametrize("path", [SIGN_IN, "/admin/login/"])
def test_username_is_taken_in_any_letter_case(user, path):
    assert attempt(PASSWORD, name=" Ada ", path=path) == 302


@pytest.mark.parametrize(("wanted", "reached"), [("/c/1/", "/c/1/"), ("https://other.example.com/", "/")])
def test_sign_in_returns_only_to_this_site(client, user, wanted, reached):
    assert client.post(SIGN_IN, {"username": "ada", "password": PASSWORD, "next": wanted}).url == reached


@pytest.mark.parametrize("path", [SIGN_IN, "/admin/login/"])
def test_five_wrong_passwords_lock_out_that_name_at_that_address(user, path):
    User.objects.create_user("bob", password=PASSWORD)
    assert [attempt("wrong", path=path) for _ in range(5)] == [200, 200, 200, 200, 429]
    assert attempt(PASSWORD) == attempt(PASSWORD, name="ADA") == attempt(PASSWORD, path=path) == 429
    assert attempt(PASSWORD, name="bob") == attempt(PASSWORD, address="203.0.113.2") == 302


def test_lock_out_covers_an_ipv6_subscriber_and_ends_by_itself(user):
    for number in range(5):
        attempt("wrong", address=f"2001:db8::{number}")
    locked = Client(REMOTE_ADDR="2001:db8::ff").post(SIGN_IN, {"username": "ada", "password": PASSWORD})
    assert (locked.status_code, "Try again in 15 minutes" in locked.text) == (429, True)
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    assert attempt(PASSWORD, address="2001:db8::ff") == 302


def test_only_a_post_signs_out(client, user):
    client.force_login(user)
    assert client.get("/accounts/sign-out/").status_code == 200
    assert SESSION_KEY in client.session
    assert client.post("/accounts/sign-out/").url == "/"
    assert SESSION_KEY not in client.session


@pytest.mark.parametrize("path", ["/accounts/sign-out/", "/admin/logout/"])
def test_every_sign_out_clears_drafts_except_in_local_mode(client, user, configure, path):
    for access, cleared in [(Access.LOCAL, None), (Access.GUESTS, '"storage"')]:
        configure(access=access)
        client.force_login(user)
        assert client.post(path).get("Clear-Site-Data") == cleared
        assert SESSION_KEY not in client.session


@pytest.mark.parametrize(
    ("referrer", "is_followed"),
    [("http://testserver/c/1/", True), ("http://testserver.example.com/c/1/", False), ("", False)],
)
def test_sign_in_returns_to_the_chat_that_linked_to_it(client, db, referrer, is_followed):
    assert client.get(SIGN_IN, headers={"Referer": referrer}).context["next"] == referrer * is_followed


def test_signed_out_owner_of_a_chat_is_offered_a_sign_in(client, user, configure):
    path = f"/c/{uuid4()}/"
    link = f'href="{SIGN_IN}?next={path}"'
    assert link not in client.get(path).text
    configure(access=Access.GUESTS)
    assert link in client.get(path).text
    client.force_login(user)
    assert link not in client.get(path).text


@pytest.mark.parametrize("weak", ["short one", "password123", "83920174659201"])
def test_weak_password_is_refused(client, user, weak):
    client.force_login(user)
    assert list(change(client, PASSWORD, weak).context["form"].errors) == ["new_password1"]


def test_password_change_signs_out_the_other_browsers(client, user):
    (other := Client()).force_login(user)
    client.force_login(user)
    assert change(client, PASSWORD).url == "/accounts/password/changed/"
    assert [each.get("/admin/").status_code for each in (client, other)] == [200, 302]
    assert [attempt(PASSWORD), attempt(NEW_PASSWORD)] == [200, 302]


def test_old_password_cannot_be_guessed_and_no_guess_is_stored(client, user):
    client.force_login(user)
    assert [change(client, "a near miss").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    assert change(client, PASSWORD).status_code == 429
    assert client.post("/admin/password_change/").url == "/accounts/password/"
    stored = str(list(AccessAttempt.objects.values()))
    assert "old_password" in stored and "a near miss" not in stored and NEW_PASSWORD not in stored


@pytest.mark.parametrize(
    "end",
    [
        lambda: User.objects.update(is_active=False),
        lambda: User.objects.update(password="another"),
        lambda: User.objects.all().delete(),
        lambda: Session.objects.update(expire_date=timezone.now() - timedelta(seconds=1)),
    ],
    ids=["deactivated", "new password", "deleted", "expired"],
)
def test_sign_in_that_ended_unannounced_is_noticed_at_the_next_send(client, user, configure, end):
    configure(access=Access.ACCOUNTS)
    client.force_login(user)
    caller = identify(client.get(SIGN_IN).wsgi_request)
    assert caller.is_current()
    end()
    assert not caller.is_current()


def test_clean_up_removes_only_what_has_expired(client, user):
    Client().force_login(user)
    attempt("wrong")
    Session.objects.update(expire_date=timezone.now() - timedelta(seconds=1))
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    client.force_login(user)
    attempt("wrong", name="bob")
    delete_expired()
    assert Session.objects.get().pk == client.session.session_key
    assert AccessAttempt.objects.get().username == "bob"


async def test_password_forms_take_turns_and_one_address_cannot_fill_the_queue():
    entered, statuses, release = [], [], asyncio.Event()

    async def application(scope, receive, send):
        entered.append(scope["path"])
        await release.wait()

    async def send(message):
        statuses.append(message.get("status"))

    queue = PasswordQueue(application)

    def post(path, address):
        scope = {"type": "http", "method": "POST", "path": path, "client": (address, 1), "headers": []}
        return asyncio.create_task(queue(scope, None, send))

    tasks = [post(SIGN_IN, "192.0.2.1") for _ in range(WAITING_PER_ADDRESS)]
    tasks += [post("/admin/login/", "192.0.2.2"), post("/accounts/sign-out/", "192.0.2.1")]
    await post(SIGN_IN, "192.0.2.1")
    assert (entered, statuses) == ([SIGN_IN, "/accounts/sign-out/"], [429, None])
    release.set()
    await asyncio.gather(*tasks, post("/accounts/password/", "192.0.2.3"))
    await post(SIGN_IN, "192.0.2.1")
    assert len(entered) == WAITING_PER_ADDRESS + 4
