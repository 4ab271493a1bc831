"""What a charge costs, how sure that is, and what budgets count for it."""

import random
from collections import Counter

import pytest
from django.db import connection

from chatsite.accounts.signals import guest_signed_in
from chatsite.catalog.models import Price
from chatsite.ledger import backlog
from chatsite.ledger.budgets import Spender
from chatsite.ledger.models import UNCONVERTED, UNPRICED, Charge, Interruption, Spend, Status
from chatsite.ledger.reconciliation import settle
from chatsite.ledger.stops import request_stop
from chatsite.ledger.totals import Total, session_totals
from chatsite.metering.heartbeat import sweep
from chatsite.money import parse_amount as usd
from chatsite.upstream.events import Cause, Failure
from tests.ledger.books import Books, usage

HOLD = usd("0.003")
CONSERVATIVE_HOLD = usd("0.09")
CONSERVATIVE_COST = usd("0.0165")
UNIT = {"unit": "genmux unit"}


def figures(charge):
    charge.refresh_from_db()
    return charge.basis, charge.cost, charge.ceiling, charge.counted


def price_all():
    return sum(iter(backlog.price_some, 0))


def test_providers_figure_wins_over_our_price_and_releases_the_hold(books):
    charge = books.open()
    assert books.counted() == HOLD
    assert figures(books.close(charge, usage(cost="0.0007"))) == (
        "reported",
        usd("0.0007"),
        None,
        usd("0.0007"),
    )
    assert books.counted() == usd("0.0007")


@pytest.mark.parametrize(
    ("source", "basis", "hold"),
    [
        ("operator", "computed", HOLD),
        ("listed", "computed", HOLD),
        ("library", "estimated", 2 * HOLD),
        ("fitted", "estimated", 2 * HOLD),
    ],
)
def test_only_a_firm_price_makes_a_firm_cost_and_a_guess_is_held_with_a_margin(unpriced, source, basis, hold):
    unpriced.set_price("1", "2", source)
    assert figures(unpriced.reply()) == (basis, usd("0.0005"), None, usd("0.0005"))
    stopped = unpriced.stopped()
    assert stopped.hold == stopped.ceiling == hold


def test_cached_input_reasoning_and_the_fee_have_their_own_prices(books):
    Price.objects.all().delete()
    amounts = {"input": "1", "output": "2", "cached_input": "0.1", "reasoning": "4", "request": "0.005"}
    Price.objects.create(model=books.model, **{name: usd(amount) for name, amount in amounts.items()})
    charge = books.reply(usage(1000, 200, cached_tokens=900, reasoning_tokens=50))
    assert charge.cost == usd("0.0001") + usd("0.00009") + usd("0.0003") + usd("0.0002") + usd("0.005")


def test_stopped_reply_is_estimated_and_counts_its_ceiling(books):
    charge = books.stopped()
    assert figures(charge) == ("estimated", charge.input_tokens * 10_000 + 50 * 20_000, HOLD, HOLD)


def test_stopped_reply_counts_its_estimate_where_only_delivered_text_is_billed(db):
    books = Books("genmux")
    charge = books.stopped()
    assert charge.counted == charge.cost < charge.ceiling == HOLD
    assert books.close(books.open(), None, status=Status.FAILED, delivered=0).counted == HOLD


def test_running_usage_is_only_a_lower_bound(books, unpriced):
    assert books.stopped(usage(70, 3)).output_tokens == 50
    assert figures(books.stopped(usage(70, 80, "0.0001"))) == ("estimated", usd("0.00023"), HOLD, HOLD)
    assert figures(unpriced.stopped(usage(70, 80, "0.0001")))[:3] == (
        "estimated",
        usd("0.0001"),
        CONSERVATIVE_HOLD,
    )


def test_refused_request_costs_exactly_nothing_and_one_that_may_have_run_keeps_its_ceiling(unpriced):
    refused = unpriced.close(unpriced.open(), None, status=Status.FAILED, may_be_billed=False)
    assert figures(refused) == ("computed", 0, None, 0)
    unsure = unpriced.close(unpriced.open(), None, status=Status.FAILED, delivered=0)
    assert figures(unsure) == ("unknown", None, CONSERVATIVE_HOLD, CONSERVATIVE_HOLD)
    assert str(Total.of(unsure)) == "cost unknown"


def test_closing_twice_charges_once(books):
    charge = books.open()
    books.close(charge)
    books.close(charge, usage(cost="9"))
    assert books.counted() == figures(charge)[1] == usd("0.0005")


def test_absurd_figures_cannot_overflow_a_column(db):
    books = Books("genmux", price=("1000000", "1000000"), unit_rate=usd("1000000"))
    assert books.reply(usage(2**31 - 1, 2**31 - 1)).cost == usd("1000000")
    assert books.reply(usage(cost="1000000", **UNIT)).cost == usd("1000000")


def test_providers_words_are_not_stored_once_the_chat_is_deleted(books):
    charge = books.open()
    request_stop(Charge.objects.all(), Interruption.DELETED)
    failure = Failure(Cause.CONTENT_FILTER, "We refuse: my secret")
    assert books.close(charge, None, status=Status.FAILED, failure=failure).detail == ""


def test_unknown_charges_are_priced_once_and_a_later_price_rewrites_nothing(unpriced):
    whole, stopped, running = unpriced.reply(), unpriced.stopped(), unpriced.open()
    assert (price_all(), unpriced.counted()) == (0, CONSERVATIVE_COST + 2 * CONSERVATIVE_HOLD)
    unpriced.set_price("1", "2")
    assert price_all() == 2
    assert figures(whole) == ("computed", usd("0.0005"), None, usd("0.0005"))
    assert figures(stopped)[::2] == ("estimated", HOLD)
    assert unpriced.counted() == usd("0.0005") + HOLD + CONSERVATIVE_HOLD
    unpriced.set_price("10", "20")
    unpriced.close(running)
    assert price_all() == 0
    assert (figures(whole)[1], figures(running)[1]) == (usd("0.0005"), usd("0.005"))


def test_figure_in_the_providers_unit_becomes_dollars_through_the_first_rate(db):
    books = Books("genmux", price=None)
    charge = books.close(books.open(), usage(cost="0.071", cost_is_estimate=True, **UNIT), generation_id="g")
    settle(charge.pk, usage(cost="0.08", **UNIT))
    assert figures(charge) == ("settled", None, None, CONSERVATIVE_COST)
    assert str(Total.of(charge)) == "0.08 genmux unit"
    for rate in ("0.001", "0.5"):
        books.set_unit_rate(rate)
        price_all()
        assert figures(charge) == ("settled", usd("0.00008"), None, usd("0.00008"))
    assert (charge.first_estimate, books.counted()) == (usd("0.000071"), usd("0.00008"))


@pytest.mark.parametrize(("is_estimate", "basis"), [(True, "estimated"), (False, "reported")])
def test_a_token_price_does_not_stand_in_for_the_unit_rate(db, is_estimate, basis):
    books = Books("genmux")
    charge = books.reply(usage(cost="0.071", cost_is_estimate=is_estimate, **UNIT))
    assert price_all() == 0
    assert figures(charge) == (basis, None, None, usd("0.0005"))
    books.set_unit_rate("0.001")
    price_all()
    assert figures(charge)[:2] == (basis, usd("0.000071"))


def test_totals_keep_units_apart(db):
    books = Books("genmux", price=None)
    session = books.reply(usage(cost="0.5")).session_id
    books.reply(usage(cost="2", **UNIT), session=session)
    books.reply(usage(), session=session)
    books.open(session=session)
    assert str(session_totals([session])[session]) == "$0.50 · 2.00 genmux unit + unknown"


@pytest.mark.parametrize("seed", range(8))
def test_running_sums_equal_the_charges_whatever_happens(db, seed):
    chance, books = random.Random(seed), Books(["xark", "genmux"][seed % 2], price=None)
    visitors, opened = [books.new_visitor() for _ in range(3)], []

    def said():
        cost = chance.choice([None, f"0.{chance.randrange(10**6):09}"])
        return usage(
            chance.randrange(900), chance.randrange(900), cost, unit=chance.choice(["USD", "credit"])
        )

    def close():
        status = chance.choice([Status.COMPLETE, Status.STOPPED, Status.FAILED])
        outcome = {"may_be_billed": chance.random() < 0.9, "generation_id": "g"}
        books.close(chance.choice(opened[-4:]), chance.choice([None, said()]), status=status, **outcome)

    def start():
        opened.append(books.open(visitor=chance.choice(visitors), address=chance.choice(["", "a", "b"])))

    steps = {
        start: 20,
        close: 20,
        price_all: 4,
        lambda: sweep("test"): 2,
        lambda: settle(chance.choice(opened).pk, usage(cost="0.3", **UNIT)): 8,
        lambda: books.set_price(str(chance.randint(1, 9)), "9"): 1,
        lambda: books.set_unit_rate(f"0.00{chance.randint(1, 9)}"): 1,
        lambda: guest_signed_in.send(None, guest=visitors[0], visitor=visitors[1]): 1,
    }
    start()
    for step in chance.choices(list(steps), list(steps.values()), k=120):
        step()
    counted, held, likely, likely_held = (Counter() for _ in range(4))
    for charge in Charge.objects.all():
        assert 0 <= (charge.cost or 0) <= charge.likely <= charge.counted
        for payer in set(Spender.of(charge).payers().values()):
            counted[payer] += charge.counted
            likely[payer] += charge.likely
            likely_held[payer] += charge.likely * (charge.status == Status.STREAMING)
            held[payer] += charge.hold * (charge.status == Status.STREAMING)
    assert Counter(dict(Spend.objects.values_list("payer", "counted"))) == counted
    assert Counter(dict(Spend.objects.values_list("payer", "held"))) == held
    assert Counter(dict(Spend.objects.values_list("payer", "likely"))) == likely
    assert Counter(dict(Spend.objects.values_list("payer", "likely_held"))) == likely_held


@pytest.mark.parametrize(("waiting", "index"), [(UNPRICED, "unpriced"), (UNCONVERTED, "unconverted")])
def test_waiting_charges_are_found_without_reading_the_others(books, waiting, index):
    plan = Charge.objects.filter(waiting, model=books.model).explain()
    assert f"charge_{index}" in plan if connection.vendor == "sqlite" else "Index" in plan
