import pytest
from asgiref.sync import sync_to_async
from hypothesis import given
from hypothesis import strategies as st

from chatsite import database
from chatsite.catalog import startup
from chatsite.catalog.available import available_models
from chatsite.catalog.library import library_prices
from chatsite.catalog.models import Model, Price, Provider
from chatsite.catalog.pricing import refresh_due_prices, store_listing
from chatsite.catalog.rates import Rates
from chatsite.config import FirstProvider
from chatsite.money import parse_amount
from chatsite.upstream.client import close_client
from chatsite.upstream.endpoint import Endpoint
from chatsite.upstream.events import Usage
from chatsite.upstream.listing import read_models
from chatsite.upstream.profiles import PROFILES
from tests.upstream.fake_provider import FakeProvider, error, json_reply


def first_provider(url="http://127.0.0.1:1/v1", profile="generic", model="m", prices=(None, None), rate=None):
    return FirstProvider(Endpoint(url, "sk-key", PROFILES[profile]), model, *prices, rate)


def listing(prompt, completion):
    return {"data": [{"id": "m", "pricing": {"prompt": prompt, "completion": completion}}]}


def test_cached_input_reasoning_and_the_request_fee_each_have_their_price():
    dollar = parse_amount("1")
    rates = Rates("operator", 10 * dollar, 20 * dollar, cached_input=dollar, reasoning=30 * dollar, request=7)
    usage = Usage(input_tokens=1000, cached_tokens=900, output_tokens=50, reasoning_tokens=10)
    assert rates.cost(usage) == parse_amount("0.003") + 7


amounts, counts = st.integers(0, 10**13), st.integers(0, 10**6)


@given(
    st.builds(Rates, st.just("operator"), amounts, amounts, *[st.none() | amounts] * 4),
    st.builds(Usage, counts, counts, *[st.none() | counts] * 3),
)
def test_no_split_of_the_tokens_costs_more_than_the_bound(rates, usage):
    assert 0 <= rates.cost(usage) <= rates.bound(usage.input_tokens, usage.output_tokens)


def test_listed_price_of_minus_one_is_unknown(db):
    startup.apply_first_provider(first_provider())
    store_listing(Provider.objects.get(), read_models(listing("0.000001", "0.000002")))
    assert available_models()[0].rates.output == parse_amount("2")
    store_listing(Provider.objects.get(), read_models(listing("-1", "-1")))
    assert available_models()[0].rates is None


@pytest.mark.parametrize(
    ("profile", "model", "answer", "source"),
    [
        ("openai", "m", json_reply(listing("0.000001", "0.000002")), "listed"),
        ("openai", "gpt-4o-2024-08-06", error(404, "no list"), "library"),
        ("generic", "gpt-4o-2024-08-06", error(404, "no list"), None),
    ],
)
async def test_refresh_takes_the_first_source_that_knows_the_model(
    transactional_db, profile, model, answer, source
):
    async with FakeProvider(answer) as provider:
        await sync_to_async(startup.apply_first_provider)(first_provider(provider.url, profile, model))
        await refresh_due_prices()
        await refresh_due_prices()
        await close_client()
        assert len(provider.requests) == 1
    (model,) = await database.run_aside(available_models)
    assert (model.rates and model.rates.source) == source


async def test_library_prices_are_per_million_and_per_request_and_of_that_provider_only():
    sonar, stranger = (await library_prices("perplexity", ["sonar", "gpt-4o"])).prices.values()
    assert 0 < sonar.amounts["request"] < 1 <= sonar.amounts["output"]
    assert stranger is None


@pytest.mark.parametrize(
    ("profile", "model", "overrides", "is_bounded"),
    [
        ("xai", "any", {}, False),
        ("openrouter", "x-ai/grok-4.3", {}, False),
        ("azure", "my_Grok4", {}, False),
        ("groq", "groq/compound", {}, True),
        ("openrouter", "x-ai/grok-4.3", {"cap_bounds_reasoning": True, "cancel_lag_ms": 50}, True),
    ],
)
def test_cap_does_not_bound_groks_reasoning_whoever_sells_it(db, profile, model, overrides, is_bounded):
    startup.apply_first_provider(first_provider(profile=profile, model=model))
    Provider.objects.update(overrides=overrides)
    assert available_models()[0].endpoint.profile.cap_bounds_reasoning is is_bounded


def test_start_takes_back_what_the_environment_no_longer_says(db):
    startup.apply_first_provider(first_provider(model="dear", prices=(5, 6), rate=7))
    startup.apply_first_provider(first_provider(model="cheap"))
    (model,) = available_models()
    assert (model.name, model.unit_rate, model.endpoint.api_key) == ("cheap", None, "sk-key")
    assert not Price.objects.exists()


def test_start_keeps_what_was_set_in_the_admin(db):
    first = first_provider()
    startup.apply_first_provider(first)
    Provider.objects.update(unit_rate=3)
    Price.objects.create(model=Model.objects.get(), input=1, output=2)
    startup.apply_first_provider(first)
    (model,) = available_models()
    assert (model.unit_rate, model.rates.output) == (3, 2)


def test_demo_gateway_is_pretend_and_withdrawn_when_a_provider_is_set(db):
    startup.apply_demo_gateway("http://127.0.0.1:1/v1", has_local_model=False)
    assert [(model.name, model.pretend) for model in available_models()] == [("scripted", True)]
    assert available_models()[0].endpoint.profile.cancel_lag_ms == 0
    startup.apply_first_provider(first_provider())
    assert [(model.name, model.pretend) for model in available_models()] == [("m", False)]
