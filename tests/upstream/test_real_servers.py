"""All three protocols against the demo gateway and against llama.cpp's own server."""

import asyncio
from decimal import Decimal

import pytest

from chatsite.upstream.endpoint import Message, Request
from chatsite.upstream.events import USD, Cause, Ending
from chatsite.upstream.generations import list_generations, look_up
from chatsite.upstream.listing import list_models
from chatsite.upstream.profiles import Protocol
from tests.gateway.harness import run_gateway, run_llama_server
from tests.upstream.calling import call_at, endpoint_at, prepare

every_protocol = pytest.mark.parametrize("protocol", list(Protocol))


@pytest.fixture(scope="module")
def genmux():
    with run_gateway("genmux", page_size=2) as gateway:
        yield gateway


@pytest.fixture(scope="module")
def llama():
    with run_llama_server() as server:
        yield server


def asking(text, cap=500, model="scripted"):
    return Request(model, [Message("user", text)], cap)


async def ask_xark(gateway, protocol, text, **request):
    return await call_at(gateway.base_url, profile="xark", protocol=protocol, request=asking(text, **request))


async def stop_after_some_text(url, **options):
    call, result = prepare(url, **options)
    task = asyncio.create_task(call())
    while not (result.answer or task.done()):
        await asyncio.sleep(0.001)
    task.cancel()
    await asyncio.wait([task])
    return result


@every_protocol
@pytest.mark.parametrize(("cap", "ending", "words"), [(500, Ending.COMPLETE, 20), (5, Ending.TRUNCATED, 5)])
async def test_xark_reply_matches_the_bill(gateway, protocol, cap, ending, words):
    result = await ask_xark(gateway, protocol, "/count 20", cap=cap)
    (billed,) = gateway.wait_until_idle()
    usage = result.outcome.usage
    assert (result.outcome.ending, result.outcome.generation_id) == (ending, billed["id"])
    assert result.answer.split() == [str(number + 1) for number in range(words)]
    assert (usage.input_tokens, usage.output_tokens) == (billed["prompt_tokens"], billed["completion_tokens"])
    assert (usage.cost, usage.unit, result.outcome.usage_is_final) == (Decimal(billed["cost_usd"]), USD, True)


@pytest.mark.parametrize("protocol", ["chat", "responses"])
async def test_xark_reasoning_is_kept_apart(gateway, protocol):
    result = await ask_xark(gateway, protocol, "/think 10 /say 你好🌍")
    assert result.reasoning
    assert result.answer == "你好🌍"


@every_protocol
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cut", Cause.CUT_OFF),
        ("end", Cause.CUT_OFF),
        ("done", Cause.CUT_OFF),
        ("error", Cause.PROVIDER_ERROR),
        ("credit 3", Cause.OUT_OF_CREDIT),
        ("credit", Cause.OUT_OF_CREDIT),
        ("context", Cause.CONTEXT_TOO_LONG),
        ("401", Cause.BAD_KEY),
    ],
)
async def test_xark_fault_has_its_cause_and_is_free_only_if_unbilled(gateway, protocol, fault, cause):
    result = await ask_xark(gateway, protocol, f"/count 20 /fault {fault}")
    assert (result.outcome.ending, result.cause) == (Ending.FAILED, cause)
    assert result.outcome.may_be_billed == bool(result.answer) == bool(gateway.wait_until_idle())


async def test_xark_dropped_frame_is_noticed_on_responses(gateway):
    assert (await ask_xark(gateway, "responses", "/count 20 /fault gap")).cause is Cause.CUT_OFF


@every_protocol
async def test_stop_reaches_the_gateway(gateway, protocol):
    request = asking("/count 400 /pace 20")
    await stop_after_some_text(gateway.base_url, profile="xark", protocol=protocol, request=request)
    assert gateway.wait_until_idle()[0]["outcome"] == "cancelled"


async def test_gateway_lists_its_prices_and_refuses_other_models(gateway):
    models = {model.id: model for model in await list_models(endpoint_at(gateway.base_url))}
    amounts = models["scripted"].price.amounts
    assert (amounts["input"], amounts["output"]) == (Decimal("0.82"), Decimal("2.55"))
    assert (await ask_xark(gateway, "chat", "Hi", model="nope")).cause is Cause.UNKNOWN_MODEL


async def test_genmux_costs_agree_in_the_stream_by_id_and_in_the_list(genmux):
    endpoint = endpoint_at(genmux.base_url, "genmux")
    for bare_usage in (False, True):
        genmux.configure(bare_usage=bare_usage)
        outcome = (await call_at(genmux.base_url, profile="genmux", request=asking("Hi"))).outcome
        usage = outcome.usage
        assert (usage.unit, usage.cost_is_estimate, outcome.usage_is_final) == ("genmux unit", True, True)
        assert usage.cost == Decimal(genmux.wait_until_idle()[-1]["cost"])
    stopped = await stop_after_some_text(
        genmux.base_url, profile="genmux", request=asking("/count 400 /pace 20")
    )
    bill = {call["id"]: Decimal(call["cost"]) for call in genmux.wait_until_idle()}
    assert (await look_up(endpoint, stopped.outcome.generation_id)).cost == bill[
        stopped.outcome.generation_id
    ]
    assert {each.id: each.usage.cost async for each in list_generations(endpoint)} == bill
    assert await look_up(endpoint, "gnx_unknown") is None


async def ask_llama(llama, protocol, request):
    return await call_at(
        llama.base_url, profile="llamacpp", protocol=protocol, request=request, key=llama.api_key
    )


@every_protocol
@pytest.mark.slow
async def test_llama_cpp_answers_a_chat_up_to_the_cap(llama, protocol):
    turns = [
        Message("system", "You are a storyteller."),
        Message("user", "Hello"),
        Message("assistant", "Hello! How can I help?"),
        Message("user", "Tell me a very long story about a dragon."),
    ]
    result = await ask_llama(llama, protocol, Request(llama.model, turns, 3))
    outcome = result.outcome
    assert (outcome.ending, outcome.failure, outcome.usage_is_final) == (Ending.TRUNCATED, None, True)
    assert result.answer.strip()
    assert outcome.usage.output_tokens == 3
    assert outcome.usage.input_tokens > 20
    assert outcome.generation_id


@every_protocol
@pytest.mark.slow
async def test_llama_cpp_names_its_window_when_the_prompt_is_too_long(llama, protocol):
    outcome = (await ask_llama(llama, protocol, asking("word " * 9000, model=llama.model))).outcome
    assert (outcome.failure.cause, outcome.failure.context_window) == (Cause.CONTEXT_TOO_LONG, 8192)
    assert not outcome.may_be_billed


@pytest.mark.slow
async def test_llama_cpp_answers_one_call_straight_after_another(llama):
    for _ in range(30):
        result = await call_at(llama.base_url, request=asking("Hi", 1, llama.model), key=llama.api_key)
        assert result.outcome.failure is None


@pytest.mark.slow
async def test_llama_cpp_lists_its_model_and_refuses_a_wrong_key(llama):
    (model,) = await list_models(endpoint_at(llama.base_url, "llamacpp", key=llama.api_key))
    assert (model.context_window, model.price) == (8192, None)
    assert (await call_at(llama.base_url)).cause is Cause.BAD_KEY
