"""Listed prices on their way into holds, requests and charges."""

import asyncio

import pytest

from chatsite.catalog.models import Price
from chatsite.money import parse_amount as usd
from tests.gateway.harness import wait_until
from tests.ledger.books import Books, usage
from tests.upstream.fake_provider import DONE, FakeProvider, chunk, finish, json_reply, stream


@pytest.mark.parametrize(
    ("said", "cost", "basis"),
    [
        (usage(1000, 0), "0.001", "computed"),
        (usage(1000, 0, cached_tokens=900), "0.00019", "estimated"),
        (usage(1000, 0, raw={"service_tier": "priority"}), "0.001", "estimated"),
    ],
)
def test_cost_is_computed_only_if_the_price_covers_the_reply(db, said, cost, basis):
    charge = Books("openai").reply(said)
    assert (charge.cost, charge.basis) == (usd(cost), basis)


def test_charge_takes_the_price_of_its_hour_and_the_margin_covers_tiers(db):
    books = Books(price=None)
    tiers = [{"when": {"hours": [0, 0]}, "amounts": {"output": usd("5")}}]
    Price.objects.create(model=books.model, source="library", input=0, output=usd("1"), tiers=tiers)
    charge = books.reply(usage(1, 1000))
    assert (charge.cost, charge.hold) == (usd("0.005"), usd("0.01"))


def test_own_server_costs_a_firm_nothing(db):
    charge = Books("ollama", price=None).reply(usage(cached_tokens=50))
    assert (charge.cost, charge.hold, charge.basis) == (0, 0, "computed")


async def test_openrouter_is_limited_to_the_prices_that_were_held(new_site):
    tier = {"min_prompt_tokens": 4000, "prompt": "0.000006", "completion": "0.0000225"}
    listing = {
        "data": [{"id": "m", "pricing": {"prompt": "3e-6", "completion": "15e-6", "overrides": [tier]}}]
    }

    def answer(request):
        counts = {"prompt_tokens": max(10, len(request.body) // 4000 * 1000), "completion_tokens": 100}
        reply = stream(chunk({"content": "a"}), finish(usage=counts), DONE)
        return reply if request.body else json_reply(listing)

    def chat(url):
        site = new_site(CHATSITE_BASE_URL=url, CHATSITE_PROFILE="openrouter", CHATSITE_MODEL="m")
        wait_until(lambda: site.sql("SELECT * FROM catalog_price WHERE source = 'listed'"))
        with site.connect() as tab:
            tab.ask("Hi")
            tab.ask("word " * 4100)
        return site.charges()

    async with FakeProvider(answer) as provider:
        charges = await asyncio.to_thread(chat, provider.url)
    limits = [request.json["provider"]["max_price"] for request in provider.requests if request.body]
    assert limits == [{"prompt": 3, "completion": 15}, {"prompt": 6, "completion": 22.5}]
    assert [(each["cost"], each["basis"]) for each in charges] == [
        (usd("0.00153"), "computed"),
        (usd("0.03225"), "computed"),
    ]
