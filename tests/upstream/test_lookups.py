"""Model lists and the records of past generations."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from chatsite.upstream import client
from chatsite.upstream.events import USD, Cause, UnknownShape, UpstreamError
from chatsite.upstream.generations import list_generations, look_up
from chatsite.upstream.listing import ListedModel, list_models
from chatsite.upstream.prices import QuotedPrice
from tests.upstream.calling import KEY, endpoint_at
from tests.upstream.fake_provider import DROP, HANG, FakeProvider, Reply, error, json_reply

COUNTS = {"prompt_tokens": 12, "completion_tokens": 47}


async def ask(question, *replies, profile="genmux"):
    replies = [reply if isinstance(reply, Reply) else json_reply(reply) for reply in replies]
    async with FakeProvider(*replies) as provider:
        found = await question(endpoint_at(provider.url, profile))
    return found, [request.target for request in provider.requests]


def by_id(generation_id="gnx_1"):
    return lambda endpoint: look_up(endpoint, generation_id)


async def walk(endpoint):
    return [generation async for generation in list_generations(endpoint)]


def record(name, **fields):
    return {"id": name, "usage": COUNTS, "cost": 0.071, **fields}


def priced(window=None, label="m", **prices):
    amounts = {name: Decimal(price) for name, price in prices.items()}
    return ListedModel("m", label, window, QuotedPrice(amounts) if amounts else None)


OPENROUTER_PRICES = {
    "prompt": "0.00000082",
    "completion": "0.0001",
    "request": "0.005",
    "internal_reasoning": "0",
}


@pytest.mark.parametrize(
    ("body", "model"),
    [
        ({"data": [{"id": "m"}, {"id": "m"}, 7, {}]}, priced()),
        (
            {"data": [{"id": "m", "name": "M", "context_length": 9, "pricing": OPENROUTER_PRICES}]},
            priced(9, "M", input="0.82", output="100", request="0.005"),
        ),
        ({"data": [{"id": "m", "pricing": {"prompt": "-1", "completion": -1, "request": "-1"}}]}, priced()),
        ({"data": [{"id": "m", "pricing": {"prompt": "0", "completion": "0"}}]}, priced(input=0, output=0)),
        ({"data": [{"id": "m", "pricing": {"prompt": 3, "completion": 15}}]}, priced(input=3, output=15)),
        ([{"id": "m", "pricing": {"input": 0.88, "output": 1, "hourly": 0}}], priced(input="0.88", output=1)),
        ([{"id": "m", "pricing": {"input": 0, "output": 0, "hourly": 0}}], priced()),
        (
            {
                "models": [
                    {
                        "id": "m",
                        "prompt_text_token_price": 3000,
                        "completion_text_token_price": 5000,
                        "cached_prompt_text_token_price": 750,
                    }
                ]
            },
            priced(input="0.3", output="0.5", cached_input="0.075"),
        ),
        (
            {
                "data": [
                    {
                        "model_name": "m",
                        "model_info": {
                            "input_cost_per_token": 0,
                            "output_cost_per_token": 6e-07,
                            "max_input_tokens": 8,
                        },
                    }
                ]
            },
            priced(8, input=0, output="0.6"),
        ),
        ({"data": [{"id": "m", "max_model_len": 4096}]}, priced(4096)),
        (
            {"models": [{"name": "m"}], "data": [{"id": "m", "meta": {"n_ctx": 2, "n_ctx_train": 8}}]},
            priced(2),
        ),
    ],
)
async def test_model_list_is_read_in_dollars_per_million(body, model):
    assert (await ask(list_models, body))[0] == [model]


async def test_list_is_read_to_its_last_page():
    pages = [{"data": [{"id": name}], "has_more": name != "c", "last_id": name} for name in "abc"]
    found, targets = await ask(list_models, *pages, profile="anthropic")
    assert [model.id for model in found] == ["a", "b", "c"]
    assert targets == ["/v1/models", "/v1/models?after_id=a", "/v1/models?after_id=b"]
    assert len((await ask(list_models, pages[0], pages[0], profile="anthropic"))[1]) == 2


async def test_plain_list_is_used_when_the_priced_one_is_closed():
    found, targets = await ask(list_models, error(403, "No"), {"data": [{"id": "m"}]}, profile="litellm")
    assert (found, targets) == ([priced()], ["/v1/model/info", "/v1/models"])


@pytest.mark.parametrize(
    ("reply", "cause", "status"),
    [
        (error(401, f"Wrong key {KEY}"), Cause.BAD_KEY, 401),
        (Reply((b"<html>",)), Cause.PROVIDER_ERROR, None),
        (json_reply({"hello": 1}), Cause.PROVIDER_ERROR, None),
        (Reply((b"[", DROP)), Cause.CUT_OFF, None),
        (Reply((b" " * 2**20,) * 17 + (HANG,)), Cause.TOO_LARGE, None),
    ],
)
async def test_failed_request_raises_its_cause(reply, cause, status):
    with pytest.raises(UpstreamError) as raised:
        await ask(list_models, reply)
    assert (raised.value.failure.cause, raised.value.status) == (cause, status)
    assert KEY not in str(raised.value)


async def test_slow_answer_times_out(monkeypatch):
    monkeypatch.setattr(client, "JSON_SECONDS", 0.05)
    with pytest.raises(UpstreamError) as raised:
        await ask(list_models, Reply((b"[", HANG)))
    assert raised.value.failure.cause is Cause.TIMEOUT


@pytest.mark.parametrize(
    "body",
    [
        record("gnx_1", status="settled"),
        {"data": record("gnx_1", cost="0.071")},
        record("gnx_1", result={"text": "Hello"}),
        {"usage": {**COUNTS, "cost": 0.071}},
        {**COUNTS, "cost": 0.071},
        record("gnx_1", usage={**COUNTS, "cost": 9, "cost_source": "estimated"}),
    ],
)
async def test_genmux_record_is_read_in_any_plausible_shape(body):
    found, _ = await ask(by_id(), body)
    assert (found.cost, found.unit, found.output_tokens) == (Decimal("0.071"), "genmux unit", 47)
    assert not found.cost_is_estimate


async def test_settled_cost_may_be_zero():
    assert (await ask(by_id(), {"id": "gnx_1", "cost": 0}))[0].cost == 0


@pytest.mark.parametrize(
    "reply", [error(404, "No"), record("gnx_1", status="Running"), record("gnx_1", cost=None)]
)
async def test_unsettled_record_is_not_there_yet(reply):
    assert (await ask(by_id(), reply))[0] is None


@pytest.mark.parametrize(
    "body", [[], {"id": "gnx_1", "usage": COUNTS}, record("gnx_1", cost=-1), {"price": 1}]
)
async def test_record_that_is_not_understood_is_reported(body):
    with pytest.raises(UnknownShape):
        await ask(by_id(), body)


async def test_id_stays_inside_its_place_in_the_url():
    assert (await ask(by_id("../a?b#c"), record("x")))[1] == ["/v1/generations/..%2Fa%3Fb%23c"]
    assert await ask(by_id(".."), record("x")) == (None, [])


async def test_openrouter_record_gives_dollars_and_native_counts():
    data = {
        "total_cost": 0.0015,
        "usage": 0.0015,
        "native_tokens_prompt": 10,
        "native_tokens_completion": None,
    }
    found, targets = await ask(by_id("gen 1&"), {"data": data}, profile="openrouter")
    assert (found.cost, found.unit, found.input_tokens, found.output_tokens) == (
        Decimal("0.0015"),
        USD,
        10,
        None,
    )
    assert targets == ["/v1/generation?id=gen+1%26"]


@pytest.mark.parametrize(
    ("first_page", "query"),
    [
        ({"data": [record("a")], "has_more": True, "last_id": "a"}, "after=a"),
        ({"items": [record("a")], "next_cursor": "c1"}, "cursor=c1"),
        ({"data": {"list": [record("a")], "total": 2, "page": 1}}, "page=2"),
        ({"generations": [record("a")], "pagination": {"offset": 0, "total": 2}}, "offset=1"),
    ],
)
async def test_list_is_walked_by_the_paging_that_it_shows(first_page, query):
    found, targets = await ask(walk, first_page, [record("a"), record("b", status="running")])
    assert [(each.id, bool(each.usage)) for each in found] == [("a", True), ("b", False)]
    assert targets[1] == f"/v1/generations?capability=text.chat&{query}"


@pytest.mark.parametrize(
    "created", [1788739200, 1788739200000, "2026-09-07T08:00:00+08:00", "2026-09-07 00:00:00"]
)
async def test_creation_time_is_read_in_any_usual_form(created):
    assert (await ask(walk, [record("a", created=created)]))[0][0].created == datetime(2026, 9, 7, tzinfo=UTC)


@pytest.mark.parametrize("page", [{"data": [record("a")], "has_more": True}, {"rows": 1}, [{"cost": 1}], [1]])
async def test_list_that_is_not_understood_is_reported_and_never_loops(page):
    with pytest.raises(UnknownShape):
        await ask(walk, page)


async def test_one_odd_record_is_reported_after_the_others_have_been_listed():
    listed = []
    async with FakeProvider(json_reply([{"id": "odd"}, record("b")])) as provider:
        with pytest.raises(UnknownShape):
            async for generation in list_generations(endpoint_at(provider.url, "genmux")):
                listed.append((generation.id, bool(generation.usage)))
    assert listed == [("odd", False), ("b", True)]
