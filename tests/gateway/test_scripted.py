import time

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatsite.gateway.directives import LONGEST_WAIT, MOST_TOKENS, read_directives
from tests.gateway.calling import CHAT, COMPLETIONS, answer, body, frames, payloads, post


def turns(*pairs):
    return [{"role": role, "content": text} for role, text in pairs]


def test_the_usual_answer_says_what_it_is_and_what_it_saw(xark):
    messages = turns(
        ("system", "Be brief"), ("user", "/count 3"), ("assistant", "1 2 3"), ("user", "And\nso?")
    )
    text = answer(xark, "", messages=messages)
    assert "**scripted**" in text
    assert "\n> And so?\n" in text
    assert "2 earlier turns" in text
    assert answer(xark, "", messages=messages) == text


def test_a_raw_prompt_is_read_as_a_transcript(xark):
    prompt = "Be brief\n\nUser: /count 3\n\nAssistant: 1 2 3\n\nUser: And so?\n\nAssistant:"
    text = post(xark, prompt, COMPLETIONS, stream=False).json()["choices"][0]["text"]
    assert "\n> And so?\n" in text
    assert "2 earlier turns" in text


def test_any_text_comes_back_verbatim_within_a_token_per_byte(shared_gateway):
    shared_gateway.reset()

    @settings(derandomize=True, deadline=None, max_examples=100, database=None)
    @given(st.text())
    def check(text):
        reply = post(shared_gateway, f"/say {text}", stream=False).json()
        assert reply["choices"][0]["message"]["content"] == text
        assert reply["usage"]["completion_tokens"] <= len(text.encode())
        assert reply["usage"]["prompt_tokens"] <= len(f"/say {text}".encode()) + 3

    check()


@pytest.mark.parametrize("sample", ["", "/chinese", "/code", "/markdown"])
def test_a_reply_has_the_asked_length_and_a_plausible_size(xark, sample):
    reply = post(xark, f"/tokens 500 {sample}", stream=False).json()
    assert reply["usage"]["completion_tokens"] == 500
    assert 2 < len(reply["choices"][0]["message"]["content"].encode()) / 500 < 5


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_the_cap_counts_reasoning_too(xark, field):
    reply = post(xark, "/think 4 /count 9", stream=False, **{field: 6}).json()
    assert reply["choices"][0]["message"]["content"] == "1 2 "
    assert (reply["choices"][0]["finish_reason"], reply["usage"]["completion_tokens"]) == ("length", 6)
    assert xark.calls()[0]["cap"] == 6


def test_a_stop_sequence_ends_the_text(xark):
    assert answer(xark, "/say one two three", stop=["ree", "wo t"]) == "one t"


def test_pace_slows_the_reply(xark):
    started = time.monotonic()
    answer(xark, "/tokens 11 /pace 50")
    assert time.monotonic() - started >= 0.19


def test_directives_are_bounded_and_need_their_own_word():
    directives = read_directives("/TOKENS 999999999999 /stall 9999 a/pace 5 /say /think 3")
    assert (directives.tokens, directives.stall) == (MOST_TOKENS, LONGEST_WAIT)
    assert (directives.pace, directives.think, directives.say) == (None, 0, "/think 3")


def test_a_stall_withholds_the_headers_and_bills_the_prompt(xark):
    with (
        pytest.raises(httpx.ReadTimeout),
        xark.http.stream("POST", CHAT, json=body("/stall 60"), timeout=0.3),
    ):
        pass
    call = xark.wait_for_call(lambda call: not call["running"])
    assert (call["completion_tokens"], call["outcome"]) == (0, "cancelled")
    assert call["disconnected_at"]


def test_a_cut_breaks_the_http_body_after_its_position(xark):
    received = bytearray()
    with (
        pytest.raises(httpx.RemoteProtocolError),
        xark.http.stream("POST", CHAT, json=body("/count 9 /fault cut 2")) as response,
    ):
        for data in response.iter_bytes():
            received += data
    assert payloads(bytes(received))[-1]["choices"][0]["delta"] == {"content": "2 "}
    assert (xark.calls()[0]["outcome"], xark.calls()[0]["disconnected_at"]) == ("cut", None)


@pytest.mark.parametrize(
    ("fault", "last_frame"),
    [("end", b'"2 "'), ("done", b"[DONE]"), ("error", b"upstream_error"), ("garbage", b"<html>")],
)
@pytest.mark.parametrize("script", ["/count 9 /fault {} 2", "/count 2 /fault {} 50"])
def test_a_fault_ends_the_stream_unfinished_and_is_billed(xark, fault, last_frame, script):
    content = post(xark, script.format(fault)).content
    assert last_frame in content.split(b"\n\n")[-2]
    assert b'"stop"' not in content
    assert (xark.calls()[0]["completion_tokens"], xark.calls()[0]["outcome"]) == (2, fault)
    assert post(xark, script.format(fault), stream=False).status_code == 502


def test_usage_can_be_lost(genmux):
    *_, finish, done = frames(genmux, "/fault nousage")
    assert ("usage" in finish, finish["choices"][0]["finish_reason"], done) == (False, "stop", "[DONE]")


@pytest.mark.parametrize(
    ("fault", "status"), [("502", 502), ("401", 401), ("credit", 429), ("context", 400), ("nonsense", 400)]
)
def test_a_refusal_bills_nothing(xark, fault, status):
    assert post(xark, f"/fault {fault}").status_code == status
    assert (xark.calls(), [refusal["status"] for refusal in xark.refusals()]) == ([], [status])


def test_a_web_page_can_come_in_place_of_the_stream(xark):
    assert post(xark, "/fault html").raise_for_status().headers["content-type"].startswith("text/html")


def test_queued_faults_strike_one_call_each(xark):
    xark.configure(next_faults=["429", "", "503"], retry_after=7)
    responses = [post(xark, "Hi") for _ in range(4)]
    assert [response.status_code for response in responses] == [429, 200, 503, 200]
    assert responses[0].headers["retry-after"] == "7"


def test_a_fault_rate_strikes_some_calls(xark):
    xark.configure(fault="500", fault_rate=0.5)
    assert {post(xark, "Hi").status_code for _ in range(30)} == {200, 500}


@pytest.mark.parametrize(
    "pairs", [[("user", "a"), ("user", "b")], [("user", "a"), ("assistant", " "), ("user", "b")]]
)
def test_strict_turns_refuses_what_strict_providers_refuse(xark, pairs):
    assert post(xark, "", messages=turns(*pairs)).is_success
    xark.configure(strict_turns=True)
    assert post(xark, "", messages=turns(*pairs)).status_code == 400
    assert post(xark, "", messages=turns(("system", "s"), ("user", "a"))).is_success
