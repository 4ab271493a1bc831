import math
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

import pytest
from django.db.models import Sum
from django.utils import timezone

from chatsite.catalog.rates import Rates
from chatsite.console.reports import distribution, ranking, replay, spending
from chatsite.console.reports.interruptions import interruptions
from chatsite.console.reports.shifts import find_shifts
from chatsite.console.rollups import fold
from chatsite.ledger.appraisal import appraise
from chatsite.ledger.models import Budget, Charge
from chatsite.money import to_decimal
from chatsite.upstream.events import Usage
from tests.console.ledger import export, figure, new_charge, new_session, prices, select, total, usd


def ago(days):
    return timezone.localdate() - timedelta(days)


def ranges():
    return [{}, {"from": ago(80), "to": ago(9)}, {"from": ago(45)}, {"to": ago(33)}, {"range": "7d"}]


def amount_of(charge):
    return (charge.provider_cost if charge.cost is None else charge.cost) or 0


@pytest.mark.parametrize("money", ["usd", "pretend", "credits"])
def test_every_page_and_export_of_a_range_has_the_ledgers_total(mixed, operator, money):
    column = "provider_cost" if money == "credits" else "cost_usd"
    for days in ranges()[:3]:
        filters = {"money": money} | (days or {"range": "all"})
        charges = Charge.objects.filter(pretend=money == "pretend", cost__isnull=money == "credits")
        charges = charges.filter(created_at__date__range=(days.get("from", ago(999)), days.get("to", ago(0))))
        expected = to_decimal(sum(map(amount_of, charges)))
        assert expected > 0
        assert figure(operator.get("/admin/", filters), "spend") == expected
        for page in ("ledger/chatsession", "ledger/charge", "accounts/visitor"):
            assert figure(operator.get(f"/admin/{page}/", filters), "selection") == expected
        options = [f"--{name}={value}" for name, value in filters.items()]
        for grouping in ("charge", "session", "visitor", "day", "model"):
            assert total(export("--by", grouping, *options), column) == expected
        chart = spending.timeline(select(**filters)).amounts
        assert to_decimal(sum(map(sum, chart.values()))) == expected


def test_filters_choose_the_same_charges_in_the_totals_as_in_the_ledger(mixed):
    visitor = Charge.objects.first().visitor_id
    for filters in [
        {"ending": "interrupted", "model": "demo-standard"},
        {"basis": "unknown"},
        {"basis": "firm", "money": "credits"},
        {"cause": "rate_limited"},
        {"visitor": f"Guest {visitor}"},
        {"q": "sourdough", "from": ago(60)},
    ]:
        selection = select(**filters)
        ids = set(selection.charges().values_list("pk", flat=True))
        assert 0 < len(ids) == selection.total.replies < 700
        assert {charge.pk for charge in ranking.charges(selection, "dearest", slice(0, 900))} == ids


@pytest.mark.parametrize("order", ranking.SESSION_ORDERS)
def test_ranking_a_few_sessions_gives_what_sorting_them_all_would(mixed, monkeypatch, order):
    monkeypatch.setattr(ranking, "FEW_REPLIES", 0)
    for filters in [*ranges(), {"model": "demo-small"}, {"ending": "stopped"}, {"basis": "unknown"}]:
        selection, figures = select(**filters), {}
        for charge in selection.charges().select_related("session"):
            so_far = figures.get(charge.session_id, 0)
            is_by_cost = order in ("dearest", "cheapest")
            figures[charge.session_id] = (
                so_far + amount_of(charge) if is_by_cost else charge.session.created_at
            )
        expected = sorted(figures, key=lambda id: (figures[id], id), reverse=order in ("dearest", "newest"))
        for page in (slice(0, 1), slice(0, 3), slice(3, 9)):
            assert [row.id for row in ranking.sessions(selection, order, page)] == expected[page]


def test_a_session_of_many_small_parts_outranks_single_dear_replies(db, monkeypatch):
    monkeypatch.setattr(ranking, "FEW_REPLIES", 0)
    for _ in range(20):
        new_charge(cost="0.05")
    slow_burner = new_session()
    for days in range(10):
        new_charge(slow_burner, "0.01", created_at=timezone.now() - timedelta(days))
    (first,) = ranking.sessions(select(), "dearest", slice(0, 1))
    assert (first.id, first.stats.amount) == (slow_burner.pk, usd("0.10"))


def test_visitors_totals_are_the_same_from_months_as_from_charges(mixed):
    for days in ranges():
        selection, expected = select(**days), Counter()
        for charge in selection.charges():
            expected[charge.visitor_id] += amount_of(charge)
        rows = ranking.visitors(selection, "dearest", slice(0, 100))
        assert [row.stats.amount for row in rows] == sorted(expected.values(), reverse=True)
        assert {row.visitor.pk: row.stats.amount for row in rows} == expected
        assert selection.total == selection.total.sum(row.stats for row in rows)


def test_percentiles_are_the_ledgers_to_two_significant_digits(seeded):
    two_digits = Context(prec=2, rounding=ROUND_HALF_UP).create_decimal
    for days in ranges():
        selection = select(model="demo-standard", **days)
        costs = sorted(charge.cost for charge in selection.charges() if charge.cost)
        expected = [
            two_digits(costs[math.ceil(len(costs) * percent / 100) - 1]) for percent in (50, 95, 99, 100)
        ]
        found = distribution.distribution(selection)
        assert list(found.overall) == [len(costs), *expected]
        assert sum(found.histogram["demo-standard"]) == len(costs)
        assert sum(spread.replies for spread in distribution.over_time(selection)[1].values()) == len(costs)


def test_a_lower_cap_saves_what_cutting_each_reply_would(seeded):
    caps = [1, 77, 256, 333, 1000, 2048, 4095, 4096]
    for days in ranges():
        selection = select(**days)
        charges = list(selection.charges())
        for cap, found in zip(caps, replay.lower_caps(selection, caps), strict=True):
            longer = [charge for charge in charges if charge.output_tokens > cap]
            capped = (
                each.rates.cost(Usage(input_tokens=each.input_tokens, output_tokens=cap)) for each in longer
            )
            assert found.saved == sum(charge.cost for charge in longer) - sum(capped)
            assert found.cut == sum(charge.status == "complete" for charge in longer)


def test_another_model_is_replayed_on_the_same_tokens(db):
    new_charge(cost="6", input_tokens=1_000_000, output_tokens=1_000_000, prices=prices("1", "5"))
    new_charge(cost=None, basis="unknown", input_tokens=500)
    selection = select()
    cheap = replay.PriceCandidate("cheap", Rates("operator", usd("0.1"), usd("0.4"), request=usd("0.01")), "")
    found = replay.other_models(selection, [*replay.known_models(selection), cheap])
    assert [(each.candidate.name, each.cost, each.saved) for each in found] == [
        ("cheap", usd("0.51"), usd("5.49")),
        ("big", usd("6"), 0),
    ]


def interrupt(output_price, usage=None, **fields):
    """A 2,000-token completion that is left after its first 500 tokens."""
    terms = {"prices": prices("0.09", output_price), "output_cap": 2000, "hold": usd("0.01")}
    charge = new_charge(
        status="abandoned", delivered_tokens=500, input_estimate=9, input_bound=9, **terms | fields
    )
    appraise(charge, usage, is_final=usage is not None)
    charge.save()
    return charge


def test_1500_unread_tokens_cost_135_quota_units_at_18_cents_a_million(db):
    interrupt("0.18")
    at_worst = interruptions(select())[0].at_worst
    assert (at_worst.tokens, at_worst.amount) == (1500, usd("0.00027"))
    assert at_worst.amount == 135 * usd("0.000002")


def test_10000_such_streams_cost_2_70_and_38_dollars_at_2_55_a_million(db, operator):
    for model, price in (("flash", "0.18"), ("glm", "2.55")):
        charge = interrupt(price, model_name=model)
        columns = ", ".join(
            f'"{each.column}"' for each in Charge._meta.concrete_fields if not each.primary_key
        )
        numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9999)"
        copies = f"SELECT {columns} FROM ledger_charge, n WHERE id = {charge.pk}"
        fold.sql.execute([(f"{numbers} INSERT INTO ledger_charge ({columns}) {copies}", [])])
    fold.catch_up(batch=2500)
    assert figure(operator.get("/admin/interruptions/?model=flash"), "worst") == Decimal("2.70")
    dear = operator.get("/admin/interruptions/?model=glm")
    assert figure(dear, "worst") == Decimal("38.25")
    on_other_models = {each.candidate.name: unread for each, unread in dear.context["other_models"]}
    assert on_other_models["flash"] == usd("2.70")
    assert interruptions(select(model="glm"))[0].worst_case_saved_by(1000) == usd("25.50")


def test_unread_tokens_are_measured_where_the_provider_has_said_what_it_billed(db):
    interrupt("2", Usage(input_tokens=10, output_tokens=540, cost=Decimal("0.0010809")))
    interrupt("2", bills_only_delivered=True)
    found = interruptions(select())[0]
    assert (found.measured.replies, found.measured.tokens, found.measured.amount) == (2, 40, usd("0.00008"))
    assert (found.at_worst.replies, found.abandoned) == (0, {512: 2})


@pytest.mark.parametrize(
    ("cost", "flagged"), [("0.02", "rose by 100%"), ("0.005", "fell by 50%"), ("0.011", None)]
)
def test_a_change_of_price_is_flagged_on_its_day(db, cost, flagged):
    session = new_session()
    for days in range(12):
        for _ in range(20):
            new_charge(session, cost if days <= 3 else "0.01", created_at=timezone.now() - timedelta(days))
    shifts = find_shifts(select())
    assert [(shift.since, flagged in str(shift)) for shift in shifts] == ([(ago(3), True)] if flagged else [])


def test_longer_replies_at_the_same_price_are_flagged_per_reply_only(db):
    session = new_session()
    for days, scale in ((1, 1), (0, 8)):
        tokens = {"input_tokens": 100 * scale, "output_tokens": 200 * scale}
        for _ in range(130):
            new_charge(session, f"0.0{scale}", created_at=timezone.now() - timedelta(days), **tokens)
    assert [shift.measure for shift in find_shifts(select())] == ["per reply"]


def test_shorter_prompts_at_the_same_prices_are_not_flagged(db):
    session = new_session()
    for days, input_tokens, cost in ((1, 3000, "0.004"), (0, 200, "0.0012")):
        tokens = {"input_tokens": input_tokens, "output_tokens": 200}
        for _ in range(80):
            new_charge(session, cost, created_at=timezone.now() - timedelta(days), **tokens)
    assert find_shifts(select()) == []


def test_the_month_is_projected_from_its_days_of_use_against_the_tighter_budget(db, monkeypatch):
    monkeypatch.setattr(timezone, "now", lambda: datetime(2026, 4, 16, tzinfo=UTC))
    new_charge(cost="10", created_at=datetime(2026, 4, 11, 9, tzinfo=UTC))
    Budget.objects.create(scope="site", period="day", amount=usd("1"))
    Budget.objects.create(scope="site", period="month", amount=usd("50"))
    month = spending.this_month(select())
    assert (month.projected, month.budget, month.is_over) == (usd("40"), usd("30"), True)

    new_charge(cost="7", created_at=datetime(2026, 3, 1, tzinfo=UTC))
    assert spending.this_month(select()).projected == usd("20")


def test_the_previous_period_is_as_many_days_just_before(seeded, operator):
    earlier = Charge.objects.filter(created_at__date__range=(ago(13), ago(7)))
    assert (
        operator.get("/admin/?range=7d").context["previous"].amount
        == earlier.aggregate(Sum("cost"))["cost__sum"]
    )
