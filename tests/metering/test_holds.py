"""Allowances count a charge's likely figure and caps its worst case, and a refusal gives its true reason."""

import pytest

from chatsite.catalog.models import Price
from chatsite.chat.budget_notices import over_budget
from chatsite.ledger import learning, pending
from chatsite.ledger.models import Budget
from chatsite.metering.holds import OverBudget
from chatsite.money import parse_amount as usd
from tests.ledger.books import Books, usage

HOLD = usd("0.003")


def reason(books, **opening):
    with pytest.raises(OverBudget) as caught:
        books.open(**opening)
    return over_budget(caught.value)


def stops_until_refused(books):
    charges = []
    with pytest.raises(OverBudget):
        while True:
            charges.append(books.stopped())
    return charges


def test_each_scope_has_its_usual_figure_which_the_operator_can_switch():
    assert [scope for scope in Budget.Scope if Budget(scope=scope).is_allowance] == [
        "visitor",
        "guest",
        "session",
    ]
    assert Budget(scope="site", counts="likely").is_allowance
    assert not Budget(scope="guest", counts="worst").is_allowance


@pytest.mark.parametrize(("counts", "stops"), [("worst", 4), ("likely", 20)])
def test_stops_use_up_a_cap_at_their_ceilings_and_an_allowance_at_five_times_its_amount(books, counts, stops):
    books.budget("0.012", "guest", counts=counts)
    assert sum(charge.counted for charge in stops_until_refused(books)) == stops * HOLD
    assert "is only reserved" in reason(books)


def test_running_reply_takes_from_an_allowance_its_estimate_plus_a_quarter_and_its_whole_cap(books):
    charge = books.open()
    assert charge.likely == charge.input_estimate * 5 // 4 * usd("0.000001") + usd("0.002") < charge.counted


def test_send_kept_out_only_by_running_replies_is_told_to_wait_and_raises_no_alert(books):
    books.budget("0.003")
    books.open()
    assert reason(books).endswith("the site's daily budget. Try again in a moment.")
    assert not pending.refusals


def test_long_message_is_told_to_be_shorter_and_raises_no_alert(books):
    books.budget("0.01")
    assert reason(books, prompt=20_000).startswith("This message or its chat is too long")
    books.reply(usage(cost="0.005"))
    assert "Send a shorter message" in (message := reason(books, prompt=8000))
    assert "$0.005 left" in message and not pending.refusals


def test_spent_budget_says_when_it_resets_and_blocks_no_free_model(books):
    books.budget("0.01")
    books.reply(usage(cost="0.02"))
    assert reason(books).endswith("UTC time.") and pending.refusals
    assert Books("ollama", price=None).open().output_cap == 1000


def test_reasoning_outside_the_cap_is_held_for_and_never_lowered(db):
    books = Books("xai", price=("3", "15"))
    budget = books.budget("0.25")
    first = books.open(prompt=1100, cap=1024)
    assert (first.output_cap < 1024, first.most_output) == (True, first.output_cap + 16_000)
    assert "Try again in a moment" in reason(books, prompt=1100)
    books.close(first, usage(10, 6188, reasoning_tokens=6000))
    assert "could cost more than the" in reason(books, prompt=1100)
    budget.amount = usd("0.1")
    budget.save()
    assert reason(books, prompt=1100).startswith("Any reply from this model")


def test_model_that_was_seen_to_pass_its_cap_is_held_for_twice_that_reasoning(books):
    books.reply(usage(100, 1010))
    learning.learn({books.model.pk})
    assert books.open().most_output == 1000
    books.reply(usage(100, 9500, reasoning_tokens=9000))
    for _ in range(2):
        learning.learn({books.model.pk})
        assert books.reply().most_output == 1000 + 18_000


def test_finished_reply_of_a_model_with_several_hosts_counts_the_dearest_against_caps(books):
    hosts = [{"when": {"service": "other host"}, "amounts": {"input": usd("5"), "output": usd("10")}}]
    Price.objects.update(tiers=hosts, is_certain=False)
    books.model.save()
    charge = books.reply()
    assert (charge.likely, charge.counted) == (usd("0.0005"), usd("0.0025"))
