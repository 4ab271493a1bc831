"""xark's published streaming contract, sentence by sentence."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import httpx
import pytest

from tests.gateway.calling import (
    CHAT,
    COMPLETIONS,
    RESPONSES,
    WITH_USAGE,
    exact,
    frames,
    hang_up_after,
    post,
    price,
)

GRID = Decimal("0.000002")
PATHS = (CHAT, RESPONSES, COMPLETIONS)


def test_frames_come_in_the_fixed_order(xark):
    *chunks, usage, done = frames(xark, "/count 2", model="z-ai/glm-5.2", **WITH_USAGE)
    assert [(chunk["choices"][0]["delta"], chunk["choices"][0]["finish_reason"]) for chunk in chunks] == [
        ({"role": "assistant"}, None),
        ({"content": "1 "}, None),
        ({"content": "2 "}, None),
        ({}, "stop"),
    ]
    assert [chunk["usage"] for chunk in chunks] == [None] * 4
    assert {(frame["id"], frame["object"]) for frame in [*chunks, usage]} == {
        (xark.calls()[0]["id"], "chat.completion.chunk")
    }
    assert (usage["choices"], done) == ([], "[DONE]")


def test_the_articles_sample_costs_what_the_article_says(xark):
    xark.configure(tokens=77)
    usage = frames(xark, "Hi you", COMPLETIONS, **WITH_USAGE)[-2]["usage"]
    assert usage == {
        "prompt_tokens": 2,
        "completion_tokens": 77,
        "total_tokens": 79,
        "cost_usd": Decimal("0.00019799"),
    }
    assert (xark.calls()[0]["cost_usd"], xark.calls()[0]["debited_usd"]) == ("0.00019799", "0.000198")


@pytest.mark.parametrize("path", [CHAT, COMPLETIONS])
def test_usage_is_absent_unless_asked_for(xark, path):
    assert b"usage" not in post(xark, "Hi", path).content


@pytest.mark.parametrize("path", PATHS)
def test_stream_options_without_stream_is_a_400(xark, path):
    response = post(xark, "Hi", path, stream=False, **WITH_USAGE)
    assert response.status_code == 400
    assert response.json()["error"]["message"] == "'stream_options' can only be set when 'stream' is true"
    assert response.json()["error"]["param"] == "stream_options"


@pytest.mark.parametrize(("cap", "last", "text"), [(2, "completed", "1 2 "), (1, "incomplete", "1 ")])
def test_responses_has_eight_structural_events_and_no_sentinel(xark, cap, last, text):
    events = frames(xark, "/count 2", RESPONSES, max_output_tokens=cap)
    assert [event["type"].removeprefix("response.") for event in events] == [
        *("created", "in_progress", "output_item.added", "content_part.added"),
        *["output_text.delta"] * cap,
        *("output_text.done", "content_part.done", "output_item.done", last),
    ]
    assert [event["sequence_number"] for event in events] == list(range(8 + cap))
    assert all("response" in event or "output_index" in event for event in events)
    final = events[-1]["response"]
    assert final["output"][0]["content"][0]["text"] == text
    assert final["incomplete_details"] == (None if cap == 2 else {"reason": "max_output_tokens"})
    assert final["usage"]["cost_usd"] == price(final["usage"]["input_tokens"], cap)


def test_responses_events_are_named(xark):
    for event in post(xark, "Hi", RESPONSES).text.strip().split("\n\n"):
        name, data = event.split("\n")
        assert name == "event: " + exact(data.removeprefix("data: "))["type"]


def test_a_dropped_event_leaves_a_gap_in_the_numbers(xark):
    events = frames(xark, "/count 3 /fault gap 1", RESPONSES)
    assert [event["sequence_number"] for event in events] == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]


def test_batched_prompts_stream_one_after_another(xark):
    *chunks, usage, done = frames(xark, ["/count 3", "/count 1"], COMPLETIONS, max_tokens=2, **WITH_USAGE)
    choices = [chunk["choices"][0] for chunk in chunks]
    assert [(choice["index"], choice["text"], choice["finish_reason"]) for choice in choices] == [
        (0, "1 ", None),
        (0, "2 ", None),
        (0, "", "length"),
        (1, "1 ", None),
        (1, "", "stop"),
    ]
    assert {chunk["object"] for chunk in chunks} == {"text_completion"}
    assert (usage["usage"]["completion_tokens"], done) == (3, "[DONE]")


def test_n_must_be_one(xark):
    assert post(xark, "Hi", COMPLETIONS, n=2).json()["error"]["param"] == "n"
    assert post(xark, "Hi", COMPLETIONS, n=1).is_success


def test_echo_is_not_billed(xark):
    plain, echoed = (
        post(xark, "/count 1", COMPLETIONS, stream=False, echo=on).json() for on in (False, True)
    )
    assert echoed["choices"][0]["text"] == "/count 11 "
    assert echoed["usage"] == plain["usage"]
    assert frames(xark, "/count 1", COMPLETIONS, echo=True)[0]["choices"][0]["text"] == "/count 1"


@pytest.mark.parametrize("path", PATHS)
def test_headers_forbid_buffering_and_give_no_length_or_encoding(xark, path):
    streamed = post(xark, "Hi", path)
    assert streamed.headers["content-type"] == "text/event-stream"
    assert streamed.headers["cache-control"] == "no-cache, no-transform"
    assert streamed.headers["x-accel-buffering"] == "no"
    for response in (streamed, post(xark, "Hi", path, stream=False), post(xark, "Hi", path, model="none")):
        assert not {"content-length", "content-encoding"} & set(response.headers)


def test_cancellation_lands_late_and_is_billed(xark):
    xark.configure(cancel_lag=0.5)
    call = hang_up_after(xark, 3, "/tokens 50000 /pace 100")
    assert call["delivered_tokens"] < call["completion_tokens"] < 50_000
    assert call["ended_at"] - call["disconnected_at"] >= 0.49
    assert call["outcome"] == "cancelled"
    assert Decimal(call["cost_usd"]) == price(call["prompt_tokens"], call["completion_tokens"])


def test_a_reply_that_ends_within_the_lag_is_billed_whole(xark):
    xark.configure(cancel_lag=60)
    call = hang_up_after(xark, 1, "/tokens 30 /pause 2@1")
    assert (call["delivered_tokens"], call["completion_tokens"]) == (1, 30)


def test_the_timeout_bounds_a_stream_that_never_ends(xark):
    xark.configure(timeout=0.1)
    with pytest.raises(httpx.RemoteProtocolError):
        post(xark, "/fault hang")
    assert xark.calls()[0]["outcome"] == "timeout"


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("stream", [True, False])
def test_out_of_credit_before_the_first_frame_is_a_429(xark, path, stream):
    xark.configure(balance="0.000002")
    response = post(xark, "Hi", path, stream=stream)
    assert (response.status_code, response.json()["error"]["code"]) == (429, "insufficient_credits")
    assert response.headers["content-type"] == "application/json"
    assert (xark.calls(), xark.bill()["balance"]) == ([], "0.000002")


@pytest.mark.parametrize("path", PATHS)
def test_out_of_credit_after_the_first_frame_is_passed_on_untouched(xark, path):
    xark.configure(balance="0.0001")
    last = frames(xark, "/tokens 500", path)[-1]
    assert (last["error"]["code"], last["error"]["message"]) == ("insufficient_user_quota", "用户额度不足")
    assert 0 < xark.calls()[0]["completion_tokens"] < 40


def test_simultaneous_calls_move_the_balance_on_the_grid_and_never_overdraw_it(xark):
    xark.configure(balance="0.002001")
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda length: post(xark, f"/tokens {length} /pace 2000"), range(1, 200, 7)))
    calls, left = xark.wait_until_idle(), Decimal(xark.bill()["balance"])
    for call in calls:
        debited = Decimal(call["debited_usd"])
        assert debited % GRID == 0 <= debited - Decimal(call["cost_usd"]) < GRID
    assert 0 <= left == Decimal("0.002") - sum(Decimal(call["debited_usd"]) for call in calls)
    assert "credit" in {call["outcome"] for call in calls}


def test_there_is_no_lookup(xark):
    assert xark.http.get("/v1/generations").status_code == 404
