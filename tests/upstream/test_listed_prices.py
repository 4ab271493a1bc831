"""The unit and the tiers of the prices in a model list."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatsite.upstream.listing import read_models
from chatsite.upstream.profiles import PROFILES
from chatsite.upstream.values import parse_exactly

FILES = Path(__file__).resolve().parents[3] / "shared" / "files"


def prices_in(answer, profile="generic"):
    models = read_models(parse_exactly(json.dumps(answer).encode()), PROFILES[profile])
    return [
        each.price and (float(each.price.amounts["input"]), float(each.price.amounts["output"]))
        for each in models
    ]


def listing(*pricings, **envelope):
    return {"data": [{"id": f"m{index}", "pricing": each} for index, each in enumerate(pricings)], **envelope}


def pair(prompt, completion, **more):
    return {"prompt": prompt, "completion": completion, **more}


@pytest.mark.parametrize(
    ("pricing", "prices"),
    [
        ({"input": "0.000003", "output": "0.000015"}, (3, 15)),
        ({"input": 3, "output": 15}, (3, 15)),
        (pair(3, 15), (3, 15)),
        (pair(1.5e-05, 7.5e-05), (15, 75)),
        (pair(0.03, 0.09, unit="per_1m_tokens"), (0.03, 0.09)),
        (pair(0.03, 0.09, unit="USD / 1,000,000 tokens"), (0.03, 0.09)),
        (pair(0.03, 0.09, unit="$/MTok", currency="USD"), (0.03, 0.09)),
        (pair(0.03, 0.09, unit="per 1K tokens"), (30, 90)),
        (pair(0.03, 0.09, per=1000), (30, 90)),
        (pair("0.00015", "0.0006", unit="usd_per_token"), (150, 600)),
        (pair(3, 15, unit="USD"), (3, 15)),
        (pair(0, 0), (0, 0)),
        # Each of these could be per thousand tokens.
        (pair(0.03, 0.09), None),
        (pair(0.003, 0.015), None),
        (pair(0.00015, 0.0006), None),
        (pair(300, 1500), None),
        (pair(3, 15, currency="CNY"), None),
        (pair(3, 15, unit="credits per 1M tokens"), None),
        (pair(3, 15, unit="per_token"), None),
        (pair(0.000003, 0.000015, unit="per_1m_tokens"), None),
        ({"prompt": "0.000022"}, None),
    ],
)
def test_unit_is_the_stated_one_or_the_only_plausible_one(pricing, prices):
    assert prices_in(listing(pricing)) == [prices]


def test_rest_of_the_list_or_the_profile_settles_a_doubtful_price():
    cheap, dear = pair(0.03, 0.09), pair(0.00015, 0.0006)
    assert prices_in(listing(cheap, pair(3, 15))) == [(0.03, 0.09), (3, 15)]
    assert prices_in(listing(dear, pair(3e-6, 15e-6))) == [(150, 600), (3, 15)]
    assert prices_in(listing(pair(0.00005, 0.0001), pair(0.003, 0.015))) == [None, None]
    assert prices_in(listing(cheap, pricing_unit="per million tokens")) == [(0.03, 0.09)]
    assert prices_in(listing(cheap), "together") == [(0.03, 0.09)]
    assert prices_in(listing(dear), "openrouter") == [(150, 600)]
    assert prices_in(listing(cheap), "openrouter") == [None]


@given(st.lists(st.integers(2, 20_000), min_size=1, max_size=8), st.sampled_from([0, 6]))
def test_list_of_real_prices_is_read_rightly_or_not_at_all(cents, unit):
    prices = [Decimal(each) / 100 for each in cents]
    read = prices_in(listing(*(pair("0", f"{each.scaleb(-unit):f}") for each in prices)))
    assert all(found in (None, (0, float(price))) for found, price in zip(read, prices, strict=True))


@pytest.mark.skipif(not FILES.is_dir(), reason="the sample lists are not beside this checkout")
def test_real_lists_give_their_expected_prices():
    expected = json.loads((FILES / "expected.json").read_text("utf-8"))
    paths = sorted((FILES / "model-lists").iterdir())
    assert paths
    for path in paths:
        wanted = expected[f"model-lists/{path.name}"]
        for profile in {"generic", path.stem.split("-")[0]} & PROFILES.keys():
            models = read_models(parse_exactly(path.read_bytes()), PROFILES[profile])
            price = next(each.price for each in models if each.id == wanted["model"])
            found = price and (price.amounts["input"], price.amounts["output"])
            assert found == (wanted["input"] and (Decimal(wanted["input"]), Decimal(wanted["output"]))), path
            assert not price or price.is_certain == ("huggingface" not in path.name), path
