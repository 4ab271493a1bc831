"""From a model list or genai-prices, through the database, to a reply's cost and its hold."""

import json
from datetime import UTC, datetime
from importlib import import_module

import pytest
from asgiref.sync import async_to_sync
from django.apps import apps
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from chatsite.catalog import pricing, startup
from chatsite.catalog.available import available_models
from chatsite.catalog.library import library_prices
from chatsite.catalog.models import Model, Price, Provider
from chatsite.catalog.rates import Rates
from chatsite.money import parse_amount as usd
from chatsite.upstream.events import Usage
from chatsite.upstream.listing import read_models
from chatsite.upstream.values import parse_exactly
from tests.catalog.test_prices import first_provider

PRICES = {"prompt": "0.000003", "completion": "0.000015"}
DOUBLE = {"prompt": "0.000006", "completion": "0.00003"}
PER_TOKEN = {"input_cost_per_token": 3e-6, "output_cost_per_token": 15e-6}
OWN = (usd("3"), usd("15"))


def rates_from(*rows, model="m", **provider):
    startup.apply_first_provider(first_provider(model=model, **provider))
    answer = parse_exactly(json.dumps([{"id": model} | row for row in rows]).encode())
    pricing.store_listing(Provider.objects.get(is_enabled=True), read_models(answer))
    return Rates(**json.loads(json.dumps(vars(rates)))) if (rates := available_models()[0].rates) else None


def used(prompt, output=0, cached=None, **raw):
    return Usage(prompt, output, cached, raw=raw)


def monday(hour, minute=0, day=4):
    return datetime(2027, 1, day, hour, minute, tzinfo=UTC)


def bands(base, high):
    return [{"cost": base, "min": 0, "max": 100_001}, {"cost": high, "min": 100_001}]


@pytest.mark.parametrize(
    "row",
    [
        {"pricing": PRICES | {"overrides": [DOUBLE | {"min_prompt_tokens": 100_000, "audio": "0.1"}]}},
        {
            "pricing": {
                "input": "0.000003",
                "output": "0.000015",
                "input_tiers": bands("0.000003", "0.000006"),
                "output_tiers": bands("0.000015", "0.00003"),
            }
        },
        {
            "prompt_text_token_price": 30_000,
            "completion_text_token_price": 150_000,
            "prompt_text_token_price_long_context": 60_000,
            "completion_text_token_price_long_context": 300_000,
            "long_context_threshold": 100_001,
        },
        {
            "model_info": PER_TOKEN
            | {
                "input_cost_per_token_above_100k_tokens": 6e-6,
                "output_cost_per_token_above_100k_tokens": 3e-5,
            }
        },
    ],
    ids=["openrouter", "vercel", "xai", "litellm"],
)
def test_long_prompt_is_charged_and_held_at_its_tier(db, row):
    rates = rates_from(row)
    assert rates.cost(used(100_000, 1000)) == rates.bound(100_000, 1000) == usd("0.315")
    assert rates.cost(used(100_001, 1000)) == rates.bound(100_001, 1000) == usd("0.630006")
    assert rates.is_firm_for(used(100_001, 1000))
    assert (rates.price_limit(100_000).output, rates.price_limit(100_001).output) == (15, 30)


def test_peak_hours_are_charged_when_they_apply_and_always_held(db):
    peak = DOUBLE | {"utc_start": 2230, "utc_end": 100, "utc_days": ["monday"]}
    rates, usage = rates_from({"pricing": PRICES | {"overrides": [peak]}}), used(1000)
    moments = [monday(22, 29), monday(22, 30), monday(0, 59), monday(1), monday(23, day=5)]
    assert [rates.cost(usage, at) // usd("0.003") for at in moments] == [1, 2, 2, 1, 1]
    assert rates.bound(1000, 0) == usd("0.006")
    assert rates.is_firm_for(usage, monday(1)) and not rates.is_firm_for(usage)
    off_peak = {"hours_utc": ["16:30-00:30"], "input_cost_per_token": 1e-6}
    rates = rates_from({"model_info": PER_TOKEN | {"off_peak_pricing": off_peak}})
    assert [rates.cost(usage, monday(hour)) for hour in (16, 17)] == [usd("0.003"), usd("0.001")]


def test_service_tier_that_the_reply_names_is_charged(db):
    rates = rates_from({"model_info": PER_TOKEN | {"input_cost_per_token_priority": 6e-6}})
    usages = [used(1000, service_tier=name) for name in ("default", "priority", "scale")]
    assert [rates.cost(each) for each in usages] == [usd("0.003"), usd("0.006"), usd("0.003")]
    assert [rates.is_firm_for(each) for each in usages] == [True, True, False]
    assert rates.bound(1000, 0) == usd("0.006")


@pytest.mark.parametrize("fee", ["0.01", "10"])
def test_searches_are_charged_and_held(db, fee):
    row, searched = {"pricing": PRICES | {"web_search": fee}}, used(0, num_search_queries=2)
    rates = rates_from(row)
    assert (rates.cost(used(0)), rates.cost(searched), rates.bound(0, 0)) == (0, usd("0.02"), usd("0.01"))
    assert rates.is_firm_for(used(0)) and rates.is_firm_for(searched)
    assert not rates_from({"pricing": PRICES}).is_firm_for(searched)
    for rates in (rates_from(row, model="sonar"), rates_from(row, model="sonar", prices=OWN)):
        assert rates.cost(used(0)) == usd("0.01") and not rates.is_firm_for(used(0))


def test_tier_that_is_not_understood_makes_the_cost_an_estimate(db):
    rates = rates_from({"pricing": PRICES | {"overrides": [DOUBLE | {"region": "eu"}]}})
    assert (rates.cost(used(1000)), rates.bound(1000, 0), rates.is_firm) == (
        usd("0.003"),
        usd("0.006"),
        False,
    )
    assert not rates_from({"pricing": PRICES | {"volume_tiers": [1]}}).is_firm


def test_several_deployments_or_hosts_are_held_at_the_most_expensive(db):
    cheap, dear = {"model_info": PER_TOKEN}, {"model_info": PER_TOKEN | {"output_cost_per_token": 75e-6}}
    for rows in ((cheap, dear), (dear, cheap)):
        rates = rates_from(*rows)
        assert rates.cost(used(0, 1000)) == rates.bound(0, 1000) == usd("0.075")
        assert not rates.is_firm_for(used(0, 1000))
    assert rates_from(cheap, cheap).is_firm
    unmapped = {"model_info": dict.fromkeys(PER_TOKEN, 0)}
    assert rates_from(unmapped) is rates_from(cheap, unmapped) is None
    rates = rates_from({"providers": [{"pricing": PRICES}, {"pricing": DOUBLE}]})
    assert (rates.cost(used(1000)), rates.bound(1000, 0), rates.is_firm) == (
        usd("0.003"),
        usd("0.006"),
        False,
    )


def test_model_is_priced_under_its_alias(db):
    assert rates_from({"id": "m-4", "aliases": ["m"], "pricing": PRICES}).input == usd("3")


@pytest.mark.parametrize(
    ("profile", "row", "cost"),
    [
        ("generic", {}, "0.15"),
        ("openai", {}, "0.0177"),
        ("openai", {"pricing": DOUBLE | {"input_cache_read": "0.000003"}}, "0.0765"),
    ],
)
def test_cached_tokens_under_two_prices_are_estimated_at_the_usual_ratio(db, profile, row, cost):
    rates, usage = rates_from(row, profile=profile, prices=OWN), used(50_000, cached=49_000)
    assert rates.cost(usage) == usd(cost) and not rates.is_firm_for(usage)
    assert rates.is_firm_for(used(50_000, cached=0))
    Price.objects.update(cached_input=0)
    assert available_models()[0].rates.is_firm_for(usage)


def test_price_limit_leaves_room_for_the_listed_host(db):
    rates = rates_from({"pricing": DOUBLE}, profile="openrouter", prices=OWN)
    assert (rates.cost(used(1000)), rates.bound(1000, 0), rates.price_limit(1000).input) == (
        usd("0.003"),
        usd("0.006"),
        6,
    )


def test_operators_price_follows_a_published_long_prompt_tier_as_an_estimate(db):
    row = {"pricing": PRICES | {"overrides": [DOUBLE | {"min_prompt_tokens": 1000}]}}
    rates = rates_from(row, prices=(usd("1"), usd("5")))
    assert rates.cost(used(2000)) == rates.bound(2000, 0) == usd("0.004")
    assert rates.is_firm_for(used(1000)) and not rates.is_firm_for(used(2000))


@pytest.mark.parametrize(
    ("profile", "host", "model", "is_free"),
    [
        ("ollama", "localhost:11434", "gemma3", True),
        ("ollama", "host.docker.internal:11434", "gemma3", True),
        ("llamacpp", "192.168.1.9", "m", True),
        ("vllm", "[fd00::1]:8000", "m", True),
        ("vllm", "gpu:8000", "m", True),
        ("ollama", "localhost:11434", "deepseek-v3.2:cloud", False),
        ("ollama", "localhost:11434", "gpt-oss:120b-cloud", False),
        ("ollama", "ollama.com", "gemma3", False),
        ("vllm", "8.8.8.8", "m", False),
        ("litellm", "localhost:4000", "m", False),
        ("generic", "localhost:8080", "m", False),
    ],
)
def test_model_on_the_operators_own_server_is_free_unless_they_price_it(db, profile, host, model, is_free):
    where = {"profile": profile, "url": f"http://{host}/v1", "model": model}
    rates = rates_from(**where)
    assert (rates.bound(9, 9) == 0 and rates.is_firm_for(used(9, 9, cached=5))) if is_free else rates is None
    assert available_models()[0].context_window == (4096 if is_free and profile == "ollama" else None)
    assert rates_from(prices=OWN, **where).output == usd("15")


def test_library_gives_tiers_hours_and_its_age(db, admin_client):
    def rates_at(source, *names):
        provider = Provider.objects.create(name=source, base_url="http://127.0.0.1:1")
        models = [Model.objects.create(provider=provider, name=name) for name in names]
        pricing.store_library_prices(provider, async_to_sync(library_prices)(source, list(names)))
        return [model.rates() for model in models]

    (deepseek,) = rates_at("deepseek", "deepseek-v4-flash")
    costs = {deepseek.cost(used(1000), monday(hour)) for hour in range(24)}
    assert len(costs) == 2 and max(costs) == deepseek.bound(1000, 0)
    gemini, bare = rates_at("google", "models/gemini-3-pro-preview", "gemini-3-pro-preview")
    assert gemini == bare and not gemini.is_firm
    assert gemini.cost(used(300_000)) == 2 * 3 * gemini.cost(used(100_000)) <= gemini.bound(300_000, 0)
    model = Model.objects.last()
    (gpt,) = rates_at("openai", "gpt-5.5")
    assert gpt.cost(used(1000)) < gpt.cost(used(1000, service_tier="priority")) <= gpt.bound(1000, 0)
    page = admin_client.get(f"/admin/catalog/model/{model.pk}/change/").text
    assert "Over 200,000 prompt tokens: input $" in page and "The newest price change in genai-prices" in page
    assert "The newest price" in admin_client.get(f"/admin/catalog/provider/{model.provider_id}/change/").text


def test_upgrade_forgets_prices_that_may_have_been_misread(db):
    later = timezone.now() + pricing.REFRESH_EVERY
    for profile in ("generic", "litellm", "openrouter"):
        provider = Provider.objects.create(profile=profile, prices_due_at=later)
        model = Model.objects.create(provider=provider, name=profile)
        for source in ("listed", "operator"):
            Price.objects.create(model=model, source=source, input=1, output=1)
    right = Model.objects.create(provider=Provider.objects.first(), name="plausible")
    Price.objects.create(model=right, source="listed", input=usd("3"), output=usd("15"))
    import_module("chatsite.catalog.migrations.0003_reread_listed_prices").reread_listed_prices(apps, None)
    assert {price.model.name for price in Price.objects.filter(source="listed")} == {
        "openrouter",
        "plausible",
    }
    assert Price.objects.filter(source="operator").count() == 3
    assert not Provider.objects.filter(prices_due_at__gt=timezone.now()).exists()


def test_prices_stored_by_the_first_release_give_the_same_figures():
    stored = {"source": "operator", "input": usd("3"), "output": usd("15"), "request": 7}
    rates = Rates(**stored, cached_input=None, cache_write=None, reasoning=None)
    assert rates.cost(used(50_000, 1000, cached=49_000)) == rates.bound(50_000, 1000) == usd("0.165") + 7


amounts, counts, clocks = st.integers(0, 10**13), st.integers(0, 1000), st.integers(0, 2359)
conditions = {"above": counts, "hours": st.tuples(clocks, clocks), "service": st.just("priority")}
tiers = st.fixed_dictionaries(
    {
        "when": st.fixed_dictionaries({}, optional=conditions),
        "amounts": st.dictionaries(st.sampled_from(["input", "output", "cached_input", "request"]), amounts),
    }
)


@given(amounts, amounts, st.lists(tiers, max_size=4), counts, counts, counts, st.integers(0, 23))
def test_no_tier_costs_more_than_the_bound(prompt_price, output_price, tiers, prompt, output, cached, hour):
    rates = Rates("listed", prompt_price, output_price, tiers=tiers)
    cost = rates.cost(used(prompt, output, cached, service_tier="priority"), monday(hour))
    assert cost <= rates.bound(prompt, output) <= rates.times(2).bound(prompt + 1, output)
