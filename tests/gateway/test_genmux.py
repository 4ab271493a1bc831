"""genmux's published streaming contract, sentence by sentence."""

from decimal import Decimal

import pytest

from tests.gateway.calling import WITH_USAGE, exact, frames, hang_up_after, listening, post, price


def look_up(gateway, call_id):
    return gateway.http.get(f"/v1/generations/{call_id}")


@pytest.mark.parametrize("options", [{}, WITH_USAGE])
def test_usage_rides_on_the_finish_frame_whether_asked_for_or_not(genmux, options):
    *chunks, last, done = frames(genmux, "/count 2", model="deepseek-v4-flash", **options)
    assert [chunk["choices"][0]["delta"] for chunk in chunks] == [{"content": "1 "}, {"content": "2 "}]
    assert not any("usage" in chunk for chunk in chunks)
    assert last["choices"] == [{"index": 0, "delta": {}, "finish_reason": "stop"}]
    assert last["usage"] == {
        "prompt_tokens": 6,
        "completion_tokens": 2,
        "total_tokens": 8,
        "cost": price(6, 2) * 1000,
        "cost_source": "estimated",
    }
    assert {chunk["id"] for chunk in chunks} == {last["id"]}
    assert last["id"].startswith("gnx_")
    assert done == "[DONE]"


def test_the_last_frame_may_have_no_choices(genmux):
    genmux.configure(bare_usage=True)
    *_, finish, last, _ = frames(genmux, "Hi")
    assert "usage" not in finish
    assert (last["choices"], last["usage"]["cost_source"]) == ([], "estimated")


def test_reasoning_is_unmarked_ahead_of_the_answer(genmux):
    *chunks, last, _ = frames(genmux, "/think 2 /say Yes")
    assert [chunk["choices"][0]["delta"]["content"] for chunk in chunks] == ["Let", " me", "Yes"]
    assert last["usage"]["completion_tokens"] == 3


def test_a_disconnect_is_billed_only_what_was_generated_and_can_be_looked_up(genmux):
    call = hang_up_after(genmux, 5, "/tokens 500 /pause 60@5")
    record = exact(look_up(genmux, call["id"]).text)
    assert record == {
        "id": call["id"],
        "status": "settled",
        "model": "scripted",
        "created": int(call["started_at"]),
        "usage": {
            "prompt_tokens": call["prompt_tokens"],
            "completion_tokens": 5,
            "total_tokens": call["prompt_tokens"] + 5,
        },
        "cost": price(call["prompt_tokens"], 5) * 1000,
    }
    assert record["cost"] == Decimal(call["cost"])


def test_a_disconnect_at_full_speed_bills_at_most_the_token_being_written(genmux):
    call = hang_up_after(genmux, 50, "/tokens 100000 /pace 5000")
    assert call["completion_tokens"] - call["delivered_tokens"] in (0, 1)
    assert call["outcome"] == "cancelled"


def test_a_generation_is_found_only_once_it_is_settled(genmux):
    genmux.configure(settle_delay=600)
    with listening(genmux, "/pause 60"):
        call_id = genmux.calls()[0]["id"]
        assert look_up(genmux, call_id).status_code == 404
    genmux.wait_until_idle()
    assert look_up(genmux, call_id).status_code == 404
    genmux.configure(show_running=True)
    assert look_up(genmux, call_id).json()["status"] == "running"
    genmux.configure(settle_delay=0)
    assert look_up(genmux, call_id).json()["status"] == "settled"
    assert look_up(genmux, "gnx_unknown").status_code == 404


def test_the_list_is_paged_oldest_first(genmux):
    genmux.configure(page_size=2)
    first, *ids = (post(genmux, "Hi", stream=False).json()["id"] for _ in range(5))
    pages, after = [], first
    for _ in range(2):
        page = genmux.http.get("/v1/generations", params={"capability": "text.chat", "after": after}).json()
        pages.append(([record["id"] for record in page["data"]], page["has_more"]))
        after = page["last_id"]
    assert pages == [(ids[:2], True), (ids[2:], False)]
    assert len(genmux.http.get("/v1/generations?limit=1").json()["data"]) == 1
    assert genmux.http.get("/v1/generations?capability=image").json()["data"] == []


@pytest.mark.parametrize("query", ["after=gnx_unknown", "limit=0", "limit=many"])
def test_a_bad_list_query_names_its_parameter(genmux, query):
    assert genmux.http.get(f"/v1/generations?{query}").json()["error"]["param"] == query.partition("=")[0]
