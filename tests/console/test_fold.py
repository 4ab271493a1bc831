import threading
from collections import Counter
from datetime import UTC, date, datetime
from random import Random

import pytest
from django.db import connection, transaction
from django.utils import timezone

from chatsite.accounts.signals import guest_signed_in
from chatsite.chat.deletion import delete_chats
from chatsite.chat.models import Chat
from chatsite.console import models
from chatsite.console.dates import DateRange
from chatsite.console.rollups import changes, fold
from chatsite.console.rollups.kinds import load_kinds
from chatsite.console.views import base
from chatsite.ledger.charges import revising
from chatsite.ledger.models import Charge
from tests.console.ledger import export, new_charge, new_session, new_visitor, prices, select, usd

TABLES = (
    models.Entry,
    models.DayTotal,
    models.SessionPart,
    models.VisitorTotal,
    models.CostBand,
    models.LengthBand,
    models.StopBand,
)


def contents():
    columns = {table: [each.name for each in table._meta.fields if each.name != "id"] for table in TABLES}
    return {table: Counter(table.objects.values_list(*columns[table])) for table in TABLES}


def assert_totals_equal_the_ledger():
    fold.catch_up()
    assert not fold.waiting().exists()
    in_ledger, in_totals, kinds = Counter(), Counter(), load_kinds()
    for charge in Charge.objects.exclude(status="streaming"):
        key = (charge.session_id, charge.visitor_id, timezone.localdate(charge.created_at), charge.model_name)
        amount = charge.provider_cost if charge.cost is None else charge.cost
        in_ledger[*key, charge.status, charge.basis, charge.pretend] += amount or 0
    for part in models.SessionPart.objects.all():
        kind = kinds[part.kind]
        key = (part.session, part.visitor, part.day, kind.model)
        in_totals[*key, kind.status, kind.basis, kind.pretend] += part.amount
    assert in_totals == in_ledger

    kept_up = contents()
    for table in TABLES:
        table.objects.all().delete()
    Charge.objects.update(is_rolled_up=False)
    fold.catch_up(batch=1000)
    assert kept_up == contents()


def change(charge_id, **fields):
    with transaction.atomic(), revising(charge_id) as charge:
        vars(charge).update(fields)


def test_totals_follow_settlement_repricing_signing_in_and_deletion(mixed):
    assert_totals_equal_the_ledger()
    for charge in Charge.objects.filter(basis="estimated").exclude(cost=None):
        settled = {"cost": charge.cost + 77, "output_tokens": charge.output_tokens + 30, "ceiling": None}
        change(charge.pk, basis="settled", has_final_usage=True, **settled)
    for charge in Charge.objects.filter(cost=None):
        change(charge.pk, cost=4321, basis="computed", status="complete")
    guest_signed_in.send(None, guest=Charge.objects.first().visitor, visitor=new_visitor())
    assert_totals_equal_the_ledger()

    before = contents()
    delete_chats(Chat.objects.all())
    fold.catch_up()
    assert contents() == before

    fold.delete_charges(list(Charge.objects.values_list("pk", flat=True))[::3])
    assert_totals_equal_the_ledger()


@pytest.mark.parametrize("fields", [{"cost": 5}, {"status": "stopped"}, {"prices": prices("1", "9")}])
def test_a_change_between_reading_and_writing_is_folded_next_time(db, monkeypatch, fields):
    charge, statements = new_charge(), changes.statements

    def change_meanwhile(*arguments):
        change(charge.pk, **fields)
        return statements(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(changes, "statements", change_meanwhile)
        fold.catch_up()
    assert fold.waiting().get() == charge
    assert_totals_equal_the_ledger()


def test_a_fold_that_another_worker_overtakes_counts_nothing_twice(db, monkeypatch):
    charge, statements = new_charge(cost="0.25"), changes.statements

    def let_another_finish(*arguments):
        monkeypatch.setattr(changes, "statements", statements)
        fold._fold([charge.pk])
        return statements(*arguments)

    monkeypatch.setattr(changes, "statements", let_another_finish)
    assert select().total[:2] == (1, usd("0.25"))


def test_workers_folding_at_once_keep_up_with_changing_charges(transactional_db, monkeypatch):
    # As in separate processes, which share no lock.
    monkeypatch.setattr(fold, "_folding", threading.Semaphore(3))
    session, random, done, errors = new_session(), Random(3), threading.Event(), []

    def work():
        try:
            while not done.is_set():
                fold.catch_up(batch=5)
        except Exception as error:
            errors.append(error)
        connection.close()

    workers = [threading.Thread(target=work) for _ in range(3)]
    for worker in workers:
        worker.start()
    try:
        ids = []
        for _ in range(40):
            ids.append(new_charge(session, model_name=random.choice("abc")).pk)
            change(
                random.choice(ids), cost=random.randrange(10**8), status=random.choice(["stopped", "failed"])
            )
    finally:
        done.set()
        for worker in workers:
            worker.join()
    assert not errors
    assert_totals_equal_the_ledger()


def test_days_are_the_sites_and_follow_a_change_of_zone(db, settings):
    settings.TIME_ZONE = "Asia/Kolkata"
    new_charge(cost="1", created_at=datetime(2026, 3, 31, 18, 20, tzinfo=UTC))  # 23:50
    new_charge(cost="2", created_at=datetime(2026, 3, 31, 18, 40, tzinfo=UTC))  # 00:10
    days = [(row["day"], row["time_zone"], row["cost_usd"]) for row in export("--by", "day")]
    assert days == [("2026-03-31", "Asia/Kolkata", "1"), ("2026-04-01", "Asia/Kolkata", "2")]
    assert [row["cost_usd"] for row in export("--from", "2026-04-01")] == ["2"]

    settings.TIME_ZONE = "America/New_York"
    assert select().but(days=DateRange(date(2026, 3, 31), date(2026, 3, 31))).total.amount == usd("3")
    assert_totals_equal_the_ledger()


def test_a_page_waits_for_a_long_backlog_and_shows_no_wrong_figure(mixed, operator, monkeypatch):
    monkeypatch.setattr(base, "CATCH_UP_SECONDS", 0)
    response = operator.get("/admin/")
    assert (response.status_code, response["Refresh"]) == (503, "2")
    assert "600 charges are still to be counted" in response.text
    assert "data-figure" not in response.text
    fold.catch_up()
    assert operator.get("/admin/").status_code == 200
