from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from chatsite.ledger import alerts, pending
from chatsite.ledger.alerts import budget_warnings
from chatsite.ledger.budgets import Spender
from chatsite.ledger.models import BudgetAlert
from chatsite.metering.holds import OverBudget
from tests.ledger.books import Books, usage
from tests.support.services import free_port


@pytest.fixture(autouse=True)
def operator(db, configure):
    configure(email={"EMAIL_HOST": "127.0.0.1"})
    User.objects.create(username="operator", email="operator@example.com", is_superuser=True)
    User.objects.create(username="gone", email="gone@example.com", is_superuser=True, is_active=False)
    User.objects.create(username="staff", email="staff@example.com", is_staff=True)
    User.objects.create(username="unreachable", is_superuser=True)


def run_jobs(*charges):
    alerts.raise_alerts({Spender.of(charge) for charge in charges}, pending.refusals.take())
    alerts.send_emails()


def spend(books, dollars, **opening):
    run_jobs(books.reply(usage(cost=dollars), **opening))


def subjects(mailoutbox):
    return [mail.subject.removeprefix("[chatsite] A budget ") for mail in mailoutbox]


def test_operator_hears_once_at_each_level(books, mailoutbox):
    books.budget("1")
    spend(books, "0.79")
    assert not (budget_warnings() or mailoutbox)
    spend(books, "0.01")
    spend(books, "0.01")
    (warning,) = budget_warnings()
    assert str(warning).startswith("Budget of $1.00 per day for the whole site: $0.81 (81%) is used.")
    assert not warning.is_spent
    spend(books, "0.19")
    with pytest.raises(OverBudget):
        books.open()
    run_jobs()
    assert budget_warnings()[0].is_spent
    assert subjects(mailoutbox) == ["is 80% used", "has run out"]
    assert mailoutbox[0].to == ["operator@example.com"]


def test_refusal_counts_as_running_out_until_the_budget_is_raised(books, mailoutbox):
    budget = books.budget("0.0001")
    with pytest.raises(OverBudget):
        books.open()
    run_jobs()
    assert subjects(mailoutbox) == ["has run out"]
    assert "a message was refused" in str(budget_warnings()[0])
    budget.amount *= 1000
    budget.save()
    assert not budget_warnings()


def test_refusal_by_a_budget_that_is_far_from_spent_swallows_no_later_alert(books, mailoutbox):
    books.budget("0.1")
    with pytest.raises(OverBudget):
        Books("xai", price=("3", "15")).open(prompt=1100)
    run_jobs()
    spend(books, "0.08")
    spend(books, "0.02")
    assert len(mailoutbox) == 3
    assert "(100%) is used" in mailoutbox[-1].body


def test_holds_of_running_replies_raise_no_alarm(books, mailoutbox):
    books.budget("0.003")
    run_jobs(books.open())
    assert not (budget_warnings() or mailoutbox)


def test_many_guests_make_one_email_and_those_it_does_not_bind_are_not_counted(books, mailoutbox):
    books.budget("1", "guest")
    books.budget("50", "visitor", visitor=books.visitor)
    spend(books, "5")
    spend(books, "5", visitor=books.new_visitor(key="user:1", user=User.objects.first()), address="")
    assert not budget_warnings()
    for amount in ("0.8", "0.9", "0.1"):
        spend(books, amount, visitor=books.new_visitor())
    assert "2 guests have used 80% or more, up to $0.90 (90%)" in str(budget_warnings()[0])
    assert len(mailoutbox) == 1


def test_email_is_tried_again_after_the_mail_server_was_down(books, settings, mailoutbox):
    working, settings.EMAIL_BACKEND = settings.EMAIL_BACKEND, "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
    books.budget("1")
    spend(books, "0.9")
    settings.EMAIL_BACKEND = working
    run_jobs()
    assert not mailoutbox
    assert BudgetAlert.objects.filter(email_at__gt=timezone.now()).update(email_at=timezone.now())
    run_jobs()
    assert len(mailoutbox) == 1


def test_no_email_is_sent_unless_it_is_configured(books, configure, mailoutbox):
    configure(email=None)
    books.budget("1")
    spend(books, "1")
    assert budget_warnings()
    assert not mailoutbox


def test_workers_racing_send_one_email(transactional_db, mailoutbox):
    books = Books()
    books.budget("1")
    spender = Spender.of(books.reply(usage(cost="0.9")))

    def work(_):
        alerts.raise_alerts({spender}, [])
        alerts.send_emails()
        connection.close()

    with ThreadPoolExecutor(8) as workers:
        list(workers.map(work, range(8)))
    assert len(mailoutbox) == 1
