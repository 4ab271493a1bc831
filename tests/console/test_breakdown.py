"""What a cost went on, and kinds of money kept apart."""

from decimal import Decimal
from importlib import import_module

import pytest
from django.apps import apps
from django.db.models import F

from chatsite.console.models import Entry
from chatsite.console.reports import replay
from chatsite.console.rollups import entries, fold
from tests.console.ledger import figure, new_charge, new_session, pages_of, prices, select, usd, words
from tests.console.test_fold import assert_totals_equal_the_ledger

# At $10 and $20 a million, $0.091 and $0.009.
MOSTLY_INPUT = {"input_tokens": 9100, "output_tokens": 450, "prices": prices("10", "20")}
CREDITS = {"cost": None, "provider_cost": usd("300"), "provider_unit": "credits"}


@pytest.mark.parametrize(
    ("bill", "billed"),
    [({"cost": "0.001"}, "0.001"), ({"cost": "0.1"}, "0.1"), ({"cost": "5"}, "5"), (CREDITS, "300")],
)
def test_a_cost_is_split_in_the_ratio_of_its_priced_parts(operator, bill, billed):
    page = operator.get(pages_of(new_charge(**MOSTLY_INPUT | bill))[0])
    on_output = Decimal(billed) * Decimal("0.09")
    assert (figure(page, "input"), figure(page, "output")) == (Decimal(billed) - on_output, on_output)
    assert "91% went on input" in words(page)
    assert replay.lower_caps(select(), [225])[0].saved == usd(str(on_output / 2))


def test_cached_tokens_reasoning_and_fees_have_their_own_share(operator):
    special = {"cached_input": usd("1"), "reasoning": usd("40"), "request": usd("0.01")}
    counts = {
        "input_tokens": 11_000,
        "cached_tokens": 10_000,
        "output_tokens": 2000,
        "reasoning_tokens": 1500,
    }
    page = operator.get(pages_of(new_charge(cost="1", prices=prices("10", "20") | special, **counts))[0])
    assert [str(figure(page, name)) for name in ("input", "output", "fees")] == ["0.2", "0.7", "0.1"]


def test_a_cost_with_no_price_is_not_split_by_guessing(operator):
    text = words(operator.get(pages_of(new_charge())[0]))
    assert "On inputunknown" in text
    assert "100% cannot be split" in text
    assert "went on" not in text


def test_an_upgrade_replaces_only_the_entries_that_were_priced_the_old_way(db, monkeypatch):
    monkeypatch.setattr(fold, "_CHECKED_AT_ONCE", 2)
    right = [new_charge(cost="0.1", **MOSTLY_INPUT) for _ in range(2)]
    wrong = new_charge(cost="0.001", **MOSTLY_INPUT)
    with monkeypatch.context() as patch:
        patch.setattr(entries, "_token_price", lambda charge: min(usd("0.00002"), charge.amount // 450))
        before = select().total
    import_module("chatsite.console.migrations.0002_recheck_entries").recheck(apps, None)
    assert fold.backlog() == len(right) + 1
    while fold._recheck():
        pass
    assert fold.waiting().get() == wrong
    assert select().total == before
    assert Entry.objects.filter(pk=wrong.pk, token_price=F("amount") * 9 / 100 / 450).exists()
    assert_totals_equal_the_ledger()


def test_a_session_has_each_kind_of_money_apart(operator):
    session = new_session()
    new_charge(session, "0.1", **MOSTLY_INPUT)
    new_charge(session, "2", pretend=True, model_name="demo", output_tokens=7000, prices=prices("0", "1"))
    new_charge(session, model_name="metered", **CREDITS)
    last = new_charge(session, None, basis="unknown", model_name="mystery", output_tokens=50_000)
    page = operator.get(pages_of(last)[0])
    assert [figure(page, money) for money in ("usd", "pretend", "credits")] == [Decimal("0.1"), 2, 300]
    for expected in (
        "4 replies, 0 stopped or left, 1 of unknown cost",
        "On output$0.009450 tokens",
        "in dollars 91% went on input. The model was big.",
        "in pretend dollars 100% went on output, which came to 7,000 tokens. The model was demo.",
        "The model was metered.",
    ):
        assert expected in words(page)


def test_a_visitors_page_names_every_reply_that_it_leaves_out(operator):
    session = new_session()
    page = pages_of(new_charge(session, "2"))[2]
    new_charge(session, **CREDITS)
    new_charge(session, None, basis="unknown", pretend=True)
    response = operator.get(page)
    for expected in (
        "All time, in dollars$2.001 reply",
        "Counted apart: 300.00 credits in 1 reply",
        "Counted apart: cost unknown in 1 reply",
    ):
        assert expected in words(response)
    assert 'href="?money=credits"' in response.text
    assert figure(operator.get(f"{page}?money=credits"), "visitor") == 300
