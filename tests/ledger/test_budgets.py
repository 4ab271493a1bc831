from datetime import UTC, date, datetime

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from chatsite.catalog.models import Origin
from chatsite.config import Access
from chatsite.ledger.budgets import forget_some_spend, period_of
from chatsite.ledger.days import follow_time_zone
from chatsite.ledger.models import Budget, Charge, Controls, Spend
from chatsite.ledger.policy import current_policy
from chatsite.metering.holds import OverBudget
from chatsite.money import parse_amount as usd
from tests.ledger.books import Books, usage


@pytest.fixture
def set_clock(monkeypatch):
    return lambda *moment: monkeypatch.setattr(timezone, "now", lambda: datetime(*moment, tzinfo=UTC))


def refusal(books, **opening):
    with pytest.raises(OverBudget) as caught:
        books.open(**opening)
    return caught.value.standing


def spend(books, dollars, **opening):
    return books.reply(usage(cost=dollars), **opening)


def test_cap_is_lowered_to_the_most_that_fits(books):
    books.budget("0.002001")
    charge = books.open()
    assert (charge.output_cap, charge.hold) == (500, usd("0.002"))


def test_send_is_refused_when_only_the_prompt_fits_and_nothing_is_held(books):
    budget = books.budget("0.00105")
    assert refusal(books).budget == budget
    assert (Charge.objects.count(), books.counted()) == (0, 0)
    assert books.open(cap=25).output_cap == 25


def test_holds_of_running_replies_are_not_available(books):
    books.budget("0.003")
    running = books.open()
    refusal(books)
    books.close(running)
    assert books.open().output_cap == 750


def test_model_with_no_price_is_held_at_the_operators_conservative_price(unpriced):
    unpriced.budget("0.01")
    refusal(unpriced)
    Controls(pk=1, fallback_input=usd("1"), fallback_output=usd("9")).save()
    running = unpriced.open()
    assert running.counted == usd("0.01")
    refusal(unpriced)
    assert unpriced.close(running).counted == usd("0.0019")


def test_hidden_prompt_beyond_the_profiles_allowance_is_held_too(books):
    books.model.calibration = {"most_hidden": 2256}
    books.model.save()
    assert books.open().input_bound == 3000


@pytest.mark.parametrize(
    ("scope", "refused", "allowed"),
    [
        ("site", ["same chat", "same guest", "same address", "stranger", "user"], []),
        ("address", ["same chat", "same guest", "same address"], ["stranger", "user"]),
        ("visitor", ["same chat", "same guest"], ["same address", "stranger", "user"]),
        ("guest", ["same chat", "same guest"], ["same address", "stranger", "user"]),
        ("session", ["same chat"], ["same guest", "same address", "stranger", "user"]),
    ],
)
def test_each_scope_binds_its_own_payers(books, scope, refused, allowed):
    books.budget("1", scope)
    senders = {
        "same chat": {"session": spend(books, "1").session_id},
        "same guest": {},
        "same address": {"visitor": books.new_visitor()},
        "stranger": {"visitor": books.new_visitor(), "address": "away"},
        "user": {"visitor": books.new_visitor(), "address": ""},
    }
    assert all(refusal(books, **senders[name]).budget.scope == scope for name in refused)
    assert all(books.open(**senders[name]).output_cap == 1000 for name in allowed)


def test_visitors_own_budget_replaces_the_defaults_but_not_the_sites(books):
    for scope, amount in (("visitor", "0"), ("guest", "0"), ("site", "3")):
        books.budget(amount, scope)
    books.budget("5", "visitor", visitor=books.visitor)
    refusal(books, visitor=books.new_visitor())
    spend(books, "3")
    assert refusal(books).budget.scope == "site"


def test_pretend_money_has_its_own_copy_of_each_budget(books):
    books.budget("1")
    demo = Books(origin=Origin.DEMO)
    spend(demo, "1")
    refusal(demo)
    assert books.open().output_cap == 1000


def test_site_open_to_guests_always_has_three_budgets(books, configure):
    configure(access=Access.GUESTS, daily_budget=usd("20"))
    books.budget("0.25", "guest")
    found = {budget.scope: budget.amount for budget in current_policy().budgets}
    assert found == {"site": usd("20"), "address": usd("0.50"), "guest": usd("0.25")}


def test_day_ends_at_midnight_in_the_sites_zone(books, settings, set_clock):
    settings.TIME_ZONE = "Asia/Kolkata"
    books.budget("1")
    set_clock(2027, 3, 9, 18, 20)
    late = books.open()
    spend(books, "1")
    assert refusal(books).resets_on == date(2027, 3, 10)
    set_clock(2027, 3, 9, 18, 40)
    books.close(late, usage(cost="1"))
    assert books.open().output_cap == 1000


@pytest.mark.parametrize("old", ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
@pytest.mark.parametrize("new", ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_change_of_time_zone_keeps_todays_spending(books, settings, set_clock, old, new):
    books.budget("1")
    settings.TIME_ZONE = old
    set_clock(2027, 3, 9, 11, 30)
    follow_time_zone()
    running = books.open()
    spend(books, "1")
    set_clock(2027, 3, 9, 12)
    settings.TIME_ZONE = new
    follow_time_zone()
    books.close(running, usage(cost="0.5"))
    standing = refusal(books)
    assert (standing.used, standing.held.worst, books.counted()) == (usd("1.5"), 0, usd("1.5"))


def test_spending_from_before_the_new_zones_midnight_stays_in_todays_budget(books, settings, set_clock):
    books.budget("1")
    set_clock(2027, 3, 9, 9)
    follow_time_zone()
    spend(books, "1")
    set_clock(2027, 3, 9, 19)
    settings.TIME_ZONE = "Asia/Shanghai"
    follow_time_zone()
    assert refusal(books).resets_on == date(2027, 3, 11)


def test_month_adds_its_days_and_the_refusal_names_the_budget_that_resets_last(books, set_clock):
    books.budget("1")
    books.budget("2.0001", period="month")
    for day in (1, 15):
        set_clock(2028, 2, day, 12)
        spend(books, "1")
    assert refusal(books).resets_on == date(2028, 3, 1)
    set_clock(2028, 2, 29, 23, 59)
    refusal(books)
    set_clock(2028, 3, 1)
    assert books.open().output_cap == 1000


def test_months_follow_each_other_with_no_gap():
    budget, day = Budget(period="month"), date(2027, 1, 31)
    for month in range(1, 25):
        start, day = period_of(budget, day)
        assert start == date(2027 + (month - 1) // 12, (month - 1) % 12 + 1, 1)


def test_old_sums_are_forgotten(books, set_clock):
    for month in (1, 3):
        set_clock(2027, month, 5)
        books.reply()
    while forget_some_spend(date(2027, 2, 1)):
        pass
    assert set(Spend.objects.values_list("day", flat=True)) == {date(2027, 3, 5)}


def test_holding_reads_no_charge(books):
    for scope in Budget.Scope:
        books.budget("1", scope, period="month")
    session = books.reply().session_id
    with CaptureQueriesContext(connection) as queries:
        books.open(session=session)
    reads = [query["sql"] for query in queries if query["sql"].startswith("SELECT")]
    assert len(reads) == 2
    assert not any("ledger_charge" in sql for sql in reads)


def test_admin_takes_a_budget_in_dollars_and_shows_its_use(admin_client, books, configure):
    configure(daily_budget=usd("8"))
    form = {"scope": "visitor", "period": "month", "amount": "$4"}
    assert admin_client.post("/admin/ledger/budget/add/", form).status_code == 302
    assert "already such a budget" in admin_client.post("/admin/ledger/budget/add/", form).text
    spend(books, "2")
    page = admin_client.get("/admin/ledger/budget/").text
    assert all(text in page for text in ("up to $2.00 (50%)", "$2.00 (25%)", "CHATSITE_DAILY_BUDGET"))


def test_admin_refuses_a_site_budget_for_one_visitor(admin_client, books):
    form = {"scope": "site", "period": "day", "amount": "4", "visitor": books.visitor.pk}
    assert "must apply to" in admin_client.post("/admin/ledger/budget/add/", form).text


def test_pause_switch_stops_what_is_running(admin_client, books):
    charge = books.open()
    url = admin_client.get("/admin/ledger/controls/").url
    form = {"is_paused": "on", "fallback_input": "15", "fallback_output": "75"}
    assert "Pause all spending" in admin_client.post(url, form, follow=True).text
    charge.refresh_from_db()
    assert (charge.stop_request, current_policy().is_paused) == ("paused", True)


@pytest.mark.parametrize("name", ["budget", "controls", "discrepancy"])
def test_staff_without_the_permission_see_nothing(client, db, name):
    client.force_login(User.objects.create(username="clerk", is_staff=True))
    assert client.get(f"/admin/ledger/{name}/", follow=True).status_code == 403
