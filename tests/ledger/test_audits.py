"""Calls on a provider's list that have no charge, against a scripted provider on a real socket."""

import pytest

from chatsite import database
from chatsite.ledger import audits
from chatsite.ledger.models import Audit, Charge, Discrepancy
from chatsite.money import parse_amount as usd
from tests.ledger.books import Books
from tests.ledger.test_reconciliation import fresh, record
from tests.upstream.fake_provider import error, json_reply

pytestmark = pytest.mark.django_db(transaction=True)
PAGE = "/admin/ledger/discrepancy/"
NOON = "2026-03-01T12:00:00Z"


def call(id="g", **changes):
    return record(id) | {"created": "2026-03-01T12:00:01Z", "model": "scripted"} | changes


def stopped_before_its_id(books):
    charge = books.stopped()
    Charge.objects.filter(pk=charge.pk).update(created_at=NOON, duration_ms=800)
    return charge


async def test_the_only_call_that_fits_settles_a_charge_with_no_id(provider_says):
    others = [
        call("later", created="2026-03-01T12:01:00Z"),
        call("other model", model="another"),
        call("too long", usage={"prompt_tokens": 50_000, "completion_tokens": 1}),
        call("undated", created=None),
    ]
    async with provider_says(json_reply([call(), *others])) as (books, _):
        estimate = stopped_before_its_id(books)
        assert [(await audits.audit(books.provider)).matched for _ in range(2)] == [1, 0]
        charge = fresh(estimate)
        assert (charge.generation_id, charge.basis, charge.ceiling) == ("g", "settled", None)
        assert charge.cost == books.counted() == usd("0.0005")
        left = {each.generation_id: each.in_the_ledger() for each in Discrepancy.objects.all()}
        assert left == {each["id"]: "no record here" for each in others}


@pytest.mark.parametrize(
    ("charges", "replies"),
    [
        (2, [json_reply([call()])]),
        (1, [json_reply([call(), call("rival")])]),
        (1, [json_reply([call(), call("rival", status="running")])]),
        (1, [json_reply({"data": [call()], "has_more": True}), error(400, "No")]),
    ],
    ids=["two charges", "two calls", "a running call", "half a list"],
)
async def test_an_uncertain_match_is_explained_and_not_made(provider_says, charges, replies):
    async with provider_says(*replies) as (books, _):
        ids = " or ".join(str(stopped_before_its_id(books).pk) for _ in range(charges))
        await audits.audit(books.provider)
        assert set(Charge.objects.values_list("generation_id", "basis")) == {("", "estimated")}
        found = Discrepancy.objects.get(generation_id="g")
        assert f"may be charge {ids}, which ended before its id arrived" in found.in_the_ledger()


async def test_a_dismissed_call_raises_no_alarm_until_its_figure_changes(provider_says, admin_client):
    async def is_alarmed():
        return "ledger differ on 1 call." in (await database.run_aside(admin_client.get, "/admin/")).text

    async def choose(action):
        form = {"action": action, "_selected_action": Discrepancy.objects.get().pk}
        await database.run_aside(admin_client.post, PAGE, form)

    lists = [json_reply([call(cost=cost)]) for cost in ("0.5", "0.5", "0.6")]
    async with provider_says(*lists) as (books, _):
        await audits.audit(books.provider)
        for action, expected in (("dismiss", False), ("reopen", True), ("dismiss", False)):
            await choose(action)
            assert await is_alarmed() == expected
        for expected in (False, True):
            await audits.audit(books.provider)
            assert await is_alarmed() == expected


def test_the_page_says_which_providers_were_not_checked(admin_client):
    def page():
        return " ".join(admin_client.get(PAGE).text.split())

    genmux = Books("genmux").provider
    assert "genmux</strong> was not checked yet" in page()
    assert "There are none" not in page()
    Audit.objects.create(provider=genmux, calls=1)
    assert "when it listed 1 call." in page()
    assert "There are none" in page()
    Books("xark")
    assert "xark</strong> was not checked: it offers no list" in page()
    assert "There are none" not in page()
