"""What an operator's changes on a user's page do."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from chatsite.accounts.models import Invitation
from tests.accounts.people import PASSWORD
from tests.accounts.test_invitations import act_on, invite, link_in, sign_in

pytestmark = pytest.mark.django_db

STATUS = ["is_active", "is_staff", "is_superuser"]
REFUSAL = "no operator. Make someone else an operator first."


@pytest.fixture
def ada(client):
    client.force_login(user := User.objects.create_superuser("ada", password=PASSWORD))
    return user


def page_of(user, name):
    return f"/admin/auth/user/{user.pk}/{name}/"


def set_status(client, user, *, without=None):
    form = {"username": user.username} | {name: "on" for name in STATUS if name != without}
    return client.post(page_of(user, "change"), form, follow=True)


@pytest.mark.parametrize("by_sql", [False, True])
def test_reactivation_brings_back_no_sign_in_or_link(client, ada, by_sql):
    (browser := Client()).force_login(bob := User.objects.create_superuser("bob", password=PASSWORD))
    links = [invite(browser), link_in(act_on(client, "make_recovery_links", bob))]
    invite(client, note="Ada's")
    if by_sql:
        User.objects.filter(pk=bob.pk).update(is_active=False)
    else:
        set_status(client, bob, without="is_active")
    set_status(client, bob)
    assert [each.get("/admin/").status_code for each in (browser, client)] == [302, 200]
    assert [Client().get(path).status_code for path in links] == [404, 404]
    assert Invitation.objects.get().note == "Ada's"
    assert sign_in(PASSWORD) == 302


@pytest.mark.parametrize("lost", STATUS)
def test_operator_can_step_down_only_if_another_is_left(client, ada, lost):
    bob = User.objects.create_superuser("bob", is_active=False)
    assert REFUSAL in set_status(client, ada, without=lost).text
    assert User.objects.values_list(*STATUS).get(pk=ada.pk) == (True, True, True)
    set_status(client, bob)
    set_status(client, ada, without=lost)
    assert User.objects.values_list(lost).get(pk=ada.pk) == (False,)


def test_last_operators_cannot_be_deleted_or_left_without_a_password(client, ada):
    def delete(*users):
        form = {"action": "delete_selected", "post": "yes", "_selected_action": [each.pk for each in users]}
        return client.post("/admin/auth/user/", form, follow=True)

    assert REFUSAL in client.post(page_of(ada, "delete"), {"post": "yes"}, follow=True).text
    no_password = {"usable_password": "false", "unset-password": "1"}
    assert REFUSAL in client.post(page_of(ada, "password"), no_password, follow=True).text
    bob = User.objects.create_superuser("bob")
    assert REFUSAL in delete(ada, bob).text
    delete(bob)
    assert User.objects.get().check_password(PASSWORD)


def test_password_set_by_an_operator_ends_a_lock_out(client, ada):
    bob = User.objects.create_user("bob", password="the forgotten one")
    assert [sign_in("wrong") for _ in range(5)][-1] == 429
    client.post(page_of(bob, "password"), {"password1": PASSWORD, "password2": PASSWORD})
    assert sign_in(PASSWORD) == 302
