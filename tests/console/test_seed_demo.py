import io

import pytest
from django.core.management import CommandError, call_command
from django.db.models import Sum
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat
from chatsite.console.demo import history
from chatsite.console.reports.shifts import find_shifts
from chatsite.ledger.appraisal import usage_of
from chatsite.ledger.models import Charge, ChatSession, Spend
from tests.console.ledger import new_charge, select
from tests.console.test_fold import assert_totals_equal_the_ledger, contents


def seed_demo(*arguments):
    call_command("seed_demo", *arguments, stdout=io.StringIO())


def test_seeded_replies_are_pretend_past_priced_and_count_against_no_budget(seeded):
    charges = list(Charge.objects.all())
    assert len(charges) == 900
    assert all(each.pretend and each.created_at < timezone.now() for each in charges)
    assert all(each.cost == each.rates.cost(usage_of(each)) <= each.hold for each in charges)
    assert {each.status for each in charges} == {"complete", "truncated", "stopped", "abandoned", "failed"}
    assert (Charge.objects.aggregate(Sum("counted"))["counted__sum"], Spend.objects.count()) == (0, 0)


def test_only_the_seeded_price_rise_is_flagged(db):
    list(history.seed(4000, days=20))
    assert {shift.model.name for shift in find_shifts(select())} == {"demo-small"}


def test_removal_leaves_every_other_chat_as_it_was(transactional_db, capsys):
    kept = [new_charge(pretend=True), new_charge()]
    assert_totals_equal_the_ledger()
    before = contents()
    seed_demo("--replies", "150")
    seed_demo("--replies", "1")
    assert "100%" in capsys.readouterr().err
    assert Charge.objects.count() == 153
    seed_demo("--remove")
    assert list(Charge.objects.order_by("pk")) == kept
    assert [model.objects.count() for model in (Visitor, ChatSession, Chat)] == [2, 2, 2]
    assert contents() == before


@pytest.mark.parametrize("option", ["--replies=0", "--replies=-5", "--replies=many", "--days=99999"])
def test_a_bad_number_is_named(option):
    with pytest.raises(CommandError, match=option.split("=")[0]):
        seed_demo(option)
