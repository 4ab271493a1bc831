"""Chats and blocks that move from a browser to an account, or from localhost to 127.0.0.1."""

from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.test import Client

from chatsite.accounts.identity import COOKIE_NAME
from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat
from chatsite.config import Access
from tests.accounts.people import PASSWORD
from tests.chat.stored_chats import store_chats

pytestmark = pytest.mark.django_db

LOCAL_CHATS = "/chats/local/"


def browser_with_chat(cookie, **defaults):
    browser = Client(**defaults)
    browser.cookies[COOKIE_NAME] = cookie
    return browser, store_chats(cookie, [[(f"Asked by {cookie}", "Answered")]])[0]


def at(host, listening_on="127.0.0.1"):
    return {"headers": {"Host": f"{host}:8123", "Accept": "text/html"}, "SERVER_NAME": listening_on}


def chats_in(browser, path="/"):
    page = browser.get(path)
    assert page.status_code == 200
    return {chat.title for chat in Chat.objects.all() if str(chat.pk) in page.text}


def blocked():
    return {str(visitor) for visitor in Visitor.objects.filter(is_blocked=True)}


def test_block_passes_to_one_account_once_and_ends_with_its_unblocking(client, configure):
    def sign_in(name):
        User.objects.filter(username=name).exists() or User.objects.create_user(name, password=PASSWORD)
        assert browser.post("/accounts/sign-in/", {"username": name, "password": PASSWORD}).url == "/"

    def press(button, visitor):
        client.post(f"/admin/accounts/visitor/{visitor.pk}/change/", {button: ""})

    configure(access=Access.GUESTS)
    client.force_login(User.objects.create_superuser("ada"))
    browser, chat = browser_with_chat("guest")
    press("block", chat.visitor)
    sign_in("bob")
    sign_in("eve")
    assert blocked() == {str(chat.visitor), "bob"}
    press("unblock", Visitor.objects.get(user__username="bob"))
    sign_in("bob")
    assert blocked() == set()


def test_upgrade_lifts_only_the_blocks_that_an_account_has_taken():
    listed = browser_with_chat("listed")[1].visitor
    Visitor.objects.create(key="emptied")
    Visitor.objects.create(key="user:1", user=User.objects.create_user("bob"))
    Visitor.objects.update(is_blocked=True)
    import_module("chatsite.accounts.migrations.0003_lift_blocks_already_passed").lift(apps, None)
    assert blocked() == {str(listed), "bob"}


def test_localhost_hands_its_chats_to_the_same_browser_at_the_address():
    at_name, chat = browser_with_chat("name", **at("localhost"))
    at_address, other = (browser_with_chat(cookie, **at("127.0.0.1"))[0] for cookie in ("address", "other"))
    target = at_name.get(f"/c/{chat.pk}/?a=b").url
    assert target.startswith(f"http://127.0.0.1:8123/c/{chat.pk}/?a=b&handover=")
    assert chats_in(other, f"/?handover={chat.visitor.key}") == {"Asked by other"}
    # The second time is a reload.
    for _ in range(2):
        assert chats_in(at_address, target) == {"Asked by name", "Asked by address"}
    assert chats_in(other, f"/?{target.partition('?')[2]}") == {"Asked by other"}
    assert Client(**at("localhost")).get("/").url == "http://127.0.0.1:8123/"


def test_localhost_stays_where_the_address_would_not_answer(configure):
    assert Client(**at("localhost", listening_on="::1")).get("/").status_code == 200
    configure(access=Access.GUESTS)
    assert Client(**at("localhost")).get("/").status_code == 200


def test_operator_takes_the_local_chats_of_the_browsers_that_they_choose(client, configure):
    mine, theirs = (browser_with_chat(cookie)[1].visitor for cookie in ("me", "them"))
    Chat.objects.update(is_local=True)
    guest = browser_with_chat("a guest")[1].visitor
    client.force_login(User.objects.create_superuser("ada"))
    (member := Client()).force_login(User.objects.create_user("bob", is_staff=True))
    assert client.get(LOCAL_CHATS).status_code == 403

    configure(access=Access.ACCOUNTS)
    assert [LOCAL_CHATS in each.get("/").text for each in (client, member)] == [True, False]
    assert member.post(LOCAL_CHATS, {"browser": mine.pk}).status_code == 403
    assert client.get(LOCAL_CHATS).text.count("A browser with 1 chat") == 2
    client.post(LOCAL_CHATS, {"browser": [mine.pk, guest.pk, "none"]})
    assert chats_in(client) == {"Asked by me"}
    assert LogEntry.objects.get().object_id == str(mine.pk)
    client.post(LOCAL_CHATS, {"browser": theirs.pk})
    assert LOCAL_CHATS not in client.get("/").text
