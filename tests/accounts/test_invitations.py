"""The links that create accounts and replace forgotten passwords."""

import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.contrib.auth.tokens import default_token_generator
from django.test import Client
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from chatsite.accounts import invitations
from chatsite.accounts.invitations import first_operator_path
from chatsite.accounts.jobs import delete_expired
from chatsite.accounts.models import Invitation
from tests.accounts.people import PASSWORD

pytestmark = pytest.mark.django_db

INVITE = "/admin/accounts/invitation/add/"


@pytest.fixture
def operator(client):
    client.force_login(User.objects.create_superuser("ada"))
    return client


def link_in(response):
    return re.search(r">https?://[^/]+(/accounts/[^<]+)<", response.text)[1]


def invite(operator, **fields):
    return link_in(operator.post(INVITE, {"note": "Bob"} | fields))


def join(path, name="bob", password=PASSWORD):
    return Client().post(path, {"username": name, "password1": password, "password2": password}, follow=True)


def act_on(operator, action, user):
    return operator.post("/admin/auth/user/", {"action": action, "_selected_action": user.pk})


def sign_in(password):
    return Client().post("/accounts/sign-in/", {"username": "bob", "password": password}).status_code


def test_first_links_make_one_operator_between_them():
    earlier, later = first_operator_path(), first_operator_path()
    assert Client().get(earlier).status_code == 200
    assert join(earlier).redirect_chain == [("/admin/", 302)]
    assert User.objects.get().is_superuser
    assert join(earlier, "eve").status_code == join(later, "eve").status_code == 404
    assert first_operator_path() is None


def test_first_link_dies_when_an_operator_is_made_another_way():
    path = first_operator_path()
    User.objects.create_superuser("ada")
    assert join(path).status_code == 404


def test_operator_is_asked_for_an_address_where_alerts_are_mailed(configure):
    configure(email={"EMAIL_HOST": "localhost"})
    form = {"username": "ada", "password1": PASSWORD, "password2": PASSWORD, "email": "ada@example.com"}
    Client().post(first_operator_path(), form)
    assert User.objects.get().email == "ada@example.com"


@pytest.mark.parametrize("path", ["/accounts/sign-in/", "/admin/login/"])
def test_sign_in_page_says_how_to_get_the_first_account(client, path):
    assert "no operator yet" in client.get(path).text
    User.objects.create_superuser("ada")
    assert "no operator yet" not in client.get(path).text


def test_invitation_works_once_and_grants_only_chat(operator):
    path = invite(operator)
    assert path.split("/")[-2] not in str(list(Invitation.objects.values()))
    assert join(path).wsgi_request.user.username == "bob"
    assert not User.objects.get(username="bob").is_staff
    assert join(path, "eve").status_code == 404


def test_invitation_grants_its_group(operator):
    group = Group.objects.create(name="Readers")
    join(invite(operator, group=group.pk))
    user = group.user_set.get()
    assert (user.is_staff, user.is_superuser) == (True, False)


def test_link_names_the_public_address(operator, configure):
    configure(public_url="https://chat.example.com:8443")
    assert ">https://chat.example.com:8443/accounts/join/" in operator.post(INVITE, {"note": "B"}).text


def test_of_two_who_opened_one_link_only_the_first_gets_an_account(operator):
    token = invite(operator).split("/")[-2]
    first, second = invitations.find(token), invitations.find(token)
    assert invitations.accept(first, User(username="bob"))
    assert not invitations.accept(second, User(username="eve"))
    assert not User.objects.filter(username="eve").exists()


@pytest.mark.parametrize(
    ("name", "password"), [("ADA", PASSWORD), ("bob", "password123"), ("b ob", PASSWORD)]
)
def test_refused_form_does_not_use_up_the_link(operator, name, password):
    path = invite(operator)
    assert join(path, name, password).context["form"].errors
    assert join(path).redirect_chain


def test_expired_invitation_is_refused_and_cleaned_up(operator):
    path = invite(operator)
    Invitation.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    invite(operator, note="Current")
    assert join(path).status_code == 404
    delete_expired()
    assert Invitation.objects.get().note == "Current"


def test_operator_can_withdraw_an_invitation(operator):
    path = invite(operator)
    assert "Bob" in operator.get("/admin/accounts/invitation/").text
    operator.post(f"/admin/accounts/invitation/{Invitation.objects.get().pk}/delete/", {"post": "yes"})
    assert join(path).status_code == 404


def test_invitations_end_with_their_makers_authority(operator):
    path = invite(operator, is_operator="on")
    User.objects.update(is_active=False)
    assert join(path).status_code == 404


def test_no_permission_short_of_operator_hands_out_access(operator):
    staff = User.objects.create_user("eve", is_staff=True)
    staff.user_permissions.set(Permission.objects.all())
    (client := Client()).force_login(staff)
    assert client.post(INVITE, {"note": "Me", "is_operator": "on"}).status_code == 403
    assert client.post(f"/admin/auth/user/{staff.pk}/change/", {"is_superuser": "on"}).status_code == 403
    assert "/recover/" not in act_on(client, "make_recovery_links", User.objects.get(username="ada")).text


def test_recovery_link_gets_a_locked_out_person_back_in_once(operator):
    user = User.objects.create_user("bob", password="the forgotten one")
    assert [sign_in("wrong") for _ in range(5)][-1] == 429
    path, browser = link_in(act_on(operator, "make_recovery_links", user)), Client()
    form = browser.get(path).url
    response = browser.post(form, {"new_password1": PASSWORD, "new_password2": PASSWORD}, follow=True)
    assert response.wsgi_request.user == user
    assert Client().get(path).status_code == 404
    assert sign_in(PASSWORD) == 302


def test_recovery_link_does_not_serve_a_deactivated_user(operator):
    user = User.objects.create_user("bob")
    path = link_in(act_on(operator, "make_recovery_links", user))
    User.objects.filter(pk=user.pk).update(is_active=False)
    assert Client().get(path).status_code == 404


def test_only_the_newest_recovery_link_works_until_it_is_withdrawn(operator):
    user, browser = User.objects.create_user("bob"), Client()
    first = link_in(act_on(operator, "make_recovery_links", user))
    opened_form = browser.get(first).url
    second = link_in(act_on(operator, "make_recovery_links", user))
    assert [Client().get(path).status_code for path in (first, second)] == [404, 302]
    passwords = {"new_password1": PASSWORD, "new_password2": PASSWORD}
    assert browser.post(opened_form, passwords).status_code == 404
    assert Client().get(second.rpartition("-")[0] + "/").status_code == 404
    act_on(operator, "withdraw_recovery_links", user)
    assert [Client().get(path).status_code for path in (first, second)] == [404, 404]


@pytest.mark.parametrize("action", ["make_recovery_links", "withdraw_recovery_links"])
def test_recovery_link_of_the_first_release_works_until_it_is_replaced(operator, action):
    user = User.objects.create_user("bob")
    user_id = urlsafe_base64_encode(str(user.pk).encode())
    path = f"/accounts/recover/{user_id}/{default_token_generator.make_token(user)}/"
    assert Client().get(path, follow=True).status_code == 200
    act_on(operator, action, user)
    assert Client().get(path).status_code == 404


def test_used_link_tells_whoever_goes_back_to_it_that_they_are_signed_in(operator):
    path = invite(operator)
    assert "already signed in as bob" in join(path).client.get(path).text


def test_operator_can_lift_a_lock_out(operator):
    user = User.objects.create_user("bob", password=PASSWORD)
    assert [sign_in("wrong") for _ in range(5)][-1] == 429
    act_on(operator, "lift_lock_outs", user)
    assert sign_in(PASSWORD) == 302
