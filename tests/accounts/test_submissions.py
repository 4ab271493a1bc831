"""A form that is sent twice acts once."""

import asyncio
import re
from copy import deepcopy
from datetime import timedelta

import pytest
from asgiref.sync import sync_to_async
from axes.models import AccessAttempt
from django.contrib.auth.models import Group, User
from django.db import connections
from django.db.models import F
from django.http import HttpResponseRedirect
from django.test import Client
from django.utils import timezone

from chatsite.accounts import password_links
from chatsite.accounts.invitations import first_operator_path
from chatsite.accounts.jobs import delete_expired
from chatsite.accounts.models import FormSubmission, Invitation, Visitor
from chatsite.accounts.submissions import SubmitOnceMiddleware
from tests.accounts.people import PASSWORD
from tests.accounts.test_invitations import INVITE, link_in

NEW = {"new_password1": "nine yellow teapots", "new_password2": "nine yellow teapots"}


@pytest.fixture
def browser(db):
    return Client(enforce_csrf_checks=True)


@pytest.fixture
def operator(browser):
    browser.force_login(User.objects.create_superuser("ada", password=PASSWORD))
    return browser


def fill_in(browser, path, **fields):
    """Opens the form, and returns what a click on its button would post."""
    page = browser.get(path, follow=True)
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    return page.request["PATH_INFO"], fields | {"csrfmiddlewaretoken": token}


def let_pass(**time):
    FormSubmission.objects.update(expires_at=F("expires_at") - timedelta(**time))


def joining(browser):
    return fill_in(browser, first_operator_path(), username="ada", password1=PASSWORD, password2=PASSWORD)


def recovering(browser):
    return fill_in(browser, password_links.issue(User.objects.create_superuser("ada")), **NEW)


def changing(browser):
    browser.force_login(User.objects.create_superuser("ada", password=PASSWORD))
    return fill_in(browser, "/accounts/password/", old_password=PASSWORD, **NEW)


def signing_in(browser):
    User.objects.create_superuser("ada", password=PASSWORD)
    return fill_in(browser, "/admin/login/", username="ada", password=PASSWORD)


@pytest.mark.parametrize("first_answer_arrived", [False, True])
@pytest.mark.parametrize("prepare", [joining, recovering, changing, signing_in])
def test_second_click_ends_signed_in(browser, prepare, first_answer_arrived):
    form = prepare(browser)
    cookies = deepcopy(browser.cookies)
    first = browser.post(*form)
    if not first_answer_arrived:
        browser.cookies = cookies
    second = browser.post(*form)
    assert (second.status_code, second.headers.get("Location")) == (302, first.url)
    assert second.cookies.output() == first.cookies.output()
    assert browser.get("/admin/").status_code == 200


def test_answer_goes_to_no_other_browser(browser):
    form = signing_in(browser)
    session_key = browser.post(*form).cookies["sessionid"].value
    (other := Client(enforce_csrf_checks=True)).get("/admin/login/")
    assert other.post(*form).status_code == 403
    assert "sessionid" not in other.cookies
    assert session_key not in str(FormSubmission.objects.values().get())


def test_reload_shows_the_same_invitation_until_its_maker_signs_out(operator):
    form = fill_in(operator, INVITE, note="Bob")
    link = link_in(operator.post(*form))
    operator.post(*fill_in(operator, "/admin/auth/group/add/", name="Meanwhile"))
    let_pass(days=6)
    assert link_in(operator.post(*form)) == link
    operator.post(*fill_in(operator, "/accounts/sign-out/"))
    assert operator.post(*form).status_code == 403
    assert Invitation.objects.count() == 1
    let_pass(days=2)
    delete_expired()
    assert not FormSubmission.objects.exists()


def test_same_fields_in_a_form_opened_anew_act_again(operator):
    links = {link_in(operator.post(*fill_in(operator, INVITE, note="Bob"))) for _ in range(2)}
    assert len(links) == 2


def test_repeat_in_the_admin_reports_the_first_ones_success(operator):
    path, fields = fill_in(operator, "/admin/auth/group/add/", name="Readers")
    for button in ("_save", "_save", "_continue"):
        target = operator.post(path, fields | {button: "Save"}).headers["Location"]
        assert "was added successfully" in operator.get(target).text
    assert Group.objects.filter(name="Readers").count() == 1


def test_form_acts_again_after_another_has_undone_it(operator):
    visitor = Visitor.objects.create(key="guest")
    path, token = fill_in(operator, f"/admin/accounts/visitor/{visitor.pk}/change/")
    for button in ("block", "unblock", "block"):
        operator.post(path, token | {button: ""})
        assert Visitor.objects.get().is_blocked == (button == "block")


def test_wrong_password_counts_once_for_a_double_click_and_again_later(browser):
    form = fill_in(browser, "/accounts/sign-in/", username="ada", password="wrong")
    browser.post(*form)
    FormSubmission.objects.update(expires_at=timezone.now() + timedelta(minutes=1))
    browser.post(*form)
    assert AccessAttempt.objects.get().failures_since_start == 1
    let_pass(minutes=1)
    browser.post(*form)
    assert AccessAttempt.objects.get().failures_since_start == 2


async def test_first_click_outlives_its_connection_and_the_second_waits_for_it(transactional_db, rf):
    calls, entered, release = [], asyncio.Event(), asyncio.Event()

    async def slow_view(request):
        calls.append(request)
        entered.set()
        await release.wait()
        return HttpResponseRedirect("/done/")

    def click():
        """Each on a worker of its own."""
        request = rf.post("/form/", {"csrfmiddlewaretoken": "a" * 64}, headers={"Cookie": "csrftoken=b"})
        return asyncio.create_task(SubmitOnceMiddleware(slow_view)(request))

    first = click()
    await entered.wait()
    second = click()
    for _ in range(2):
        first.cancel()
        await FormSubmission.objects.aget(answer="")
    assert not first.done()
    release.set()
    assert (await second).headers["Location"] == "/done/"
    await asyncio.wait([first])
    assert (len(calls), first.cancelled()) == (1, True)
    await sync_to_async(connections.close_all)()
