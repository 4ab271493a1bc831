"""Lookups and the list walk, against a scripted provider on a real socket."""

import asyncio

import pytest
from django.utils import timezone

from chatsite import database
from chatsite.ledger import audits, jobs, reconciliation
from chatsite.ledger.models import Charge, Discrepancy
from chatsite.ledger.reconciliation import MOST_ATTEMPTS, LookupResult, settle_all, settle_due
from chatsite.metering.heartbeat import sweep
from chatsite.money import parse_amount as usd
from tests.ledger.books import Books, usage
from tests.upstream.fake_provider import error, json_reply

pytestmark = pytest.mark.django_db(transaction=True)


def record(id="g", cost="0.5"):
    return {"id": id, "usage": {"prompt_tokens": 110, "completion_tokens": 90}, "cost": cost}


def fresh(charge):
    return Charge.objects.get(pk=charge.pk)


def make_due():
    Charge.objects.update(lookup_at=timezone.now())


async def test_estimate_is_replaced_and_kept_beside_the_settled_figure(provider_says):
    async with provider_says(json_reply(record())) as (books, _):
        estimate = books.stopped(generation_id="g")
        await settle_due()
        charge = fresh(estimate)
        assert (charge.basis, charge.cost, charge.ceiling) == ("settled", usd("0.0005"), None)
        assert (charge.output_tokens, charge.first_estimate) == (90, estimate.cost)
        assert books.counted() == usd("0.0005")
        assert charge.revised_at


@pytest.mark.parametrize("beside", [{}, {"cost": "0.5", "cost_source": "estimated"}])
async def test_record_settles_even_if_it_keeps_the_streams_label(provider_says, beside):
    said = record()["usage"] | {"cost": "0.5", "cost_source": "estimated"}
    async with provider_says(json_reply({"id": "g", "usage": said} | beside)) as (books, _):
        charge = books.stopped(generation_id="g")
        await settle_due()
        assert (fresh(charge).basis, fresh(charge).cost) == ("settled", usd("0.0005"))


async def test_new_price_reaches_a_waiting_charge_without_the_usual_pause(provider_says, monkeypatch):
    monkeypatch.setattr(jobs, "_LEISURELY_SECONDS", 3600)
    async with provider_says() as (books, _):
        books.model.prices.all().delete()
        charge, pricing = books.reply(), jobs.Pricing()
        await pricing.keep_up()
        assert fresh(charge).basis == "unknown"
        books.set_price("1", "2", source="listed")
        await pricing.keep_up()
        assert (fresh(charge).basis, fresh(charge).cost) == ("computed", usd("0.0005"))


async def test_openrouter_record_with_no_counts_keeps_the_streams(provider_says):
    found = json_reply({"data": {"total_cost": 0.002, "native_tokens_prompt": None}})
    async with provider_says(found, profile="openrouter") as (books, provider):
        charge = books.close(books.open(), usage(raw={"total_tokens": 300}), generation_id="gen-1")
        await settle_due()
        charge = fresh(charge)
        assert provider.requests[0].target.endswith("/generation?id=gen-1")
        assert (charge.basis, charge.cost, charge.input_tokens) == ("settled", usd("0.002"), 100)
        assert charge.raw_usage["streamed"] == {"total_tokens": 300}


async def test_reported_and_refused_calls_are_not_looked_up(provider_says):
    async with provider_says(json_reply(record()), profile="openrouter") as (books, provider):
        books.close(books.open(), usage(cost="0.1"), generation_id="g")
        books.stopped(generation_id="h", may_be_billed=False)
        await settle_all()
        assert not provider.requests


async def test_lookups_back_off_through_404s_and_outages(provider_says):
    replies = (error(404, "No"), error(503, "Down"), error(429, "Slow"), json_reply(record()))
    async with provider_says(*replies) as (books, _):
        charge = books.stopped(generation_id="g")
        for seconds in (1, 2, 4):
            before = timezone.now()
            await settle_due()
            assert (fresh(charge).lookup_at - before).total_seconds() >= seconds
            assert fresh(charge).cost == charge.cost
            make_due()
        await settle_due()
        assert (fresh(charge).basis, fresh(charge).lookup_note) == ("settled", "")


async def test_lookup_gives_up_visibly_and_reconcile_tries_again(provider_says, caplog):
    async with provider_says(json_reply({"price": 1}), json_reply(record())) as (books, provider):
        charge = books.stopped(generation_id="g")
        Charge.objects.update(lookup_attempts=MOST_ATTEMPTS - 1)
        await settle_due()
        await settle_due()
        assert (fresh(charge).lookup, fresh(charge).cost, len(provider.requests)) == (
            "gave_up",
            charge.cost,
            1,
        )
        assert "not understood" in fresh(charge).lookup_note
        assert "Gave up" in caplog.text
        assert await settle_all() == {(LookupResult.SETTLED, ""): 1}


async def test_charge_settles_without_its_model_and_says_why_it_cannot_without_its_provider(provider_says):
    async with provider_says(json_reply(record())) as (books, _):
        first, second = books.stopped(generation_id="g"), books.open()
        books.model.delete()
        await settle_due()
        assert fresh(first).basis == "settled"
        books.close(second, None, status="stopped", generation_id="h")
        books.provider.delete()
        await settle_due()
        assert "deleted" in fresh(second).lookup_note
        assert fresh(second).provider_id == first.provider_id is not None


async def test_workers_racing_ask_once_for_each_charge(provider_says):
    async with provider_says(json_reply(record())) as (books, provider):
        for number in range(70):
            books.stopped(generation_id=f"g{number}")
        await asyncio.gather(*(settle_due() for _ in range(3)))
        assert len(provider.requests) == Charge.objects.filter(basis="settled").count() == 70


def test_owners_close_replaces_a_sweep_but_not_a_settled_figure():
    books = Books("genmux", unit_rate=usd("0.001"))
    swept, settled = books.open(), books.open()
    Charge.objects.update(generation_id="g")
    sweep("test")
    assert fresh(swept).counted == swept.hold
    reconciliation.settle(settled.pk, usage(cost="0.7"))
    for charge in (swept, settled):
        books.close(charge, usage(cost="0.1"), generation_id="g")
    assert [(each.status, each.cost) for each in map(fresh, (swept, settled))] == [
        ("complete", usd("0.1")),
        ("complete", usd("0.7")),
    ]
    assert books.counted() == usd("0.8")


async def test_list_walk_settles_and_reports_strangers_and_differences(provider_says, admin_client):
    first = {"data": [record("same"), record("other", "0.9"), record("due")], "has_more": True}
    second = {"data": [record("stranger"), {"id": "live", "status": "running"}], "has_more": False}
    async with provider_says(*[json_reply(first), json_reply(second)] * 2) as (books, _):
        charges = {name: books.stopped(generation_id=name) for name in ("same", "other", "due")}
        for name in ("same", "other"):
            reconciliation.settle(charges[name].pk, usage(cost="0.5", unit="genmux unit"))
        for _ in range(2):
            audit = await audits.audit(books.provider)
        assert (audit.calls, audit.problem) == (5, "")
        found = Discrepancy.objects.order_by("generation_id").values_list("generation_id", "charge")
        assert list(found) == [("other", charges["other"].pk), ("stranger", None)]
        assert {fresh(charge).cost for charge in charges.values()} == {usd("0.0005")}
        page = (await database.run_aside(admin_client.get, "/admin/ledger/discrepancy/")).text
        assert all(text in page for text in ("no record here", "0.9 genmux unit", "says 0.5 genmux unit"))


async def test_list_in_an_unknown_shape_is_reported_and_earlier_findings_stay(provider_says):
    async with provider_says(json_reply([record("stranger")]), json_reply({"calls": {}})) as (books, _):
        await audits.audit(books.provider)
        audit = await audits.audit(books.provider)
        assert "not understood" in audit.problem
        assert Discrepancy.objects.count() == 1
