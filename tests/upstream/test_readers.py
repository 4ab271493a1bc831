import json
from decimal import Decimal

import pytest

from chatsite.upstream import deltas, sse
from chatsite.upstream.endpoint import Message, Request
from chatsite.upstream.events import USD, Cause, Ending, Identified, Text
from tests.upstream.calling import KEY, play, read
from tests.upstream.fake_provider import DONE, DROP, HANG, answer, chunk, delta, finish, frame, stream, usage

GENMUX_USAGE = {"prompt_tokens": 12, "completion_tokens": 47, "cost": 0.071, "cost_source": "estimated"}


def raw_delta(text):
    return b'data: {"choices":[{"delta":{"content":"' + text.encode() + b'"}}]}\n\n'


def events(*frames, start=0):
    return [frame({**each, "sequence_number": number}) for number, each in enumerate(frames, start)]


def text_event(text):
    return {"type": "response.output_text.delta", "delta": text}


def terminator(kind="completed", **response):
    return {
        "type": f"response.{kind}",
        "response": {"usage": {"input_tokens": 3, "output_tokens": 4}, **response},
    }


def legacy(index, text, finish_reason=None):
    return frame({"choices": [{"index": index, "text": text, "finish_reason": finish_reason}]})


def usage_of(block, profile="generic"):
    return read(finish(usage=block), DONE, profile=profile).outcome.usage


async def test_text_sent_one_byte_per_write_is_intact():
    data = raw_delta("你好🌍") + finish() + DONE
    assert (await play(stream(*(bytes([byte]) for byte in data)))).answer == "你好🌍"


def test_only_cr_and_lf_end_a_line():
    assert read(raw_delta("a\u2028b\u2029c\x85d\x0be\x0c"), DONE).answer == "a\u2028b\u2029c\x85d\x0be\x0c"


@pytest.mark.parametrize(
    "noise",
    [
        b": ping\n\n",
        b": ping\n",
        b"\n\n\n",
        b"id: 7\nretry: 5\n\n",
        b"data:\n\n",
        b"data: ping\n\n",
        b"data: null\n\n",
        b"event: ping\ndata: {\n\n",
        b"unknown: field\n",
        frame({"choices": []}),
        frame({"choices": None, "error": None}),
        frame({"choices": [{"index": 0}]}),
    ],
)
def test_noise_between_frames_is_skipped(noise):
    result = read(noise + delta("a") + noise + delta("b") + finish() + noise + DONE)
    assert (result.answer, result.outcome.ending) == ("ab", Ending.COMPLETE)


def test_data_may_span_lines_and_lack_its_space():
    assert read(b'data:{"choices":[{"delta":\ndata:{"content":"a"}}]}\n\n', b"data:[DONE]").answer == "a"


async def test_done_needs_no_blank_line():
    assert (await play(stream(delta("a"), b"data: [DONE]\n", HANG))).outcome.ending is Ending.COMPLETE


def test_one_read_gives_one_text_event():
    assert read(delta("a") + delta("b") + delta("c")).events == [Identified("gen-1"), Text("abc")]


@pytest.mark.parametrize("tail", [(), (DROP,), (delta("lost")[:30], DROP), (finish(), usage())])
async def test_stream_without_its_terminator_fails_and_keeps_its_text(tail):
    result = await play(stream(delta("a"), *tail))
    assert (result.answer, result.outcome.ending, result.cause) == ("a", Ending.FAILED, Cause.CUT_OFF)


def test_xark_also_requires_the_finish_frame():
    cut = (delta("a"), usage(), DONE)
    assert read(*cut).outcome.ending is Ending.COMPLETE
    assert read(*cut, profile="xark").cause is Cause.CUT_OFF
    assert not read(*cut, profile="xark").outcome.usage_is_final


def test_broken_frame_fails_the_reply_but_the_cost_is_still_read():
    result = read(delta("a"), b'data: {"choices": [{"del\n\n', delta("c"), finish(), usage(), DONE)
    assert (result.answer, result.cause, result.outcome.usage_is_final) == ("ac", Cause.CUT_OFF, True)


@pytest.mark.parametrize(
    "late_error",
    [
        frame({"error": {"message": "用户额度不足"}}),
        frame({"error": "余额不足"}),
        frame({"code": "insufficient_user_quota", "message": "no"}),
        frame({"x_groq": {"error": "insufficient balance"}, "choices": []}),
        frame({"choices": [{"finish_reason": "error", "error": {"code": 402, "message": "no"}}]}),
        "data: 用户额度不足\n\n".encode(),
        '{"error":{"message":"用户额度不足"}}\n'.encode(),
        b'error: {"code":402}\n\n',
        b"event: error\ndata: insufficient credits\n\n",
    ],
)
def test_late_error_in_any_shape_fails_the_reply_despite_done(late_error):
    result = read(delta("a"), late_error, DONE)
    assert (result.answer, result.outcome.ending, result.cause) == ("a", Ending.FAILED, Cause.OUT_OF_CREDIT)


def test_unrecognised_words_explain_a_cut():
    assert "上游故障" in read(delta("a"), "data: 上游故障\n\n".encode()).outcome.failure.detail


@pytest.mark.parametrize(
    ("reason", "ending", "filtered"),
    [
        ("eos", Ending.COMPLETE, False),
        ("length", Ending.TRUNCATED, False),
        ("model_length", Ending.TRUNCATED, False),
        ("content_filter", Ending.COMPLETE, True),
        ("error", Ending.FAILED, False),
        ("insufficient_system_resource", Ending.FAILED, False),
    ],
)
def test_finish_reason_decides_the_ending(reason, ending, filtered):
    outcome = read(delta("a"), finish(reason), DONE).outcome
    assert (outcome.ending, outcome.filtered) == (ending, filtered)


@pytest.mark.parametrize(
    ("deltas", "text"),
    [
        (["a\ud83c", "\udf0db"], "a🌍b"),
        (["a\ud83c", "b"], "a\ufffdb"),
        (["a\ud83c"], "a\ufffd"),
        (["\udf0da\0b"], "\ufffdab"),
    ],
)
def test_surrogates_and_nuls_do_not_end_a_reply(deltas, text):
    assert read(*map(delta, deltas), DONE).answer == text
    assert read(*(chunk({"reasoning": each}) for each in deltas), DONE).reasoning == text


@pytest.mark.parametrize(
    ("text", "reasoning", "rest"),
    [
        ("<think>a < b</think>\n\nYes", "a < b", "Yes"),
        ("\n <thought>x</thought>Yes <think>y</think>", "x", "Yes <think>y</think>"),
        ("<think>never closed</thi", "never closed</thi", ""),
        ("Use <think> tags", "", "Use <think> tags"),
        ("<thin ice>", "", "<thin ice>"),
        (" <thi", "", " <thi"),
    ],
)
def test_leading_think_tags_are_found_wherever_they_are_split(text, reasoning, rest):
    for pieces in [list(text), *([text[:cut], text[cut:]] for cut in range(len(text)))]:
        result = read(*map(delta, pieces), DONE)
        assert (result.reasoning, result.answer) == (reasoning, rest)


def test_reasoning_repeated_in_details_is_read_once():
    details = [{"type": "reasoning.text", "text": "b"}]
    both, alone = {"reasoning": "b", "reasoning_details": details}, {"reasoning_details": details}
    assert read(chunk(both), chunk(alone)).reasoning == "bb"


async def test_event_of_a_megabyte_is_fine():
    assert (await play(answer("界" * 400_000))).answer == "界" * 400_000


async def test_endless_event_is_cut_off():
    result = await play(stream(delta("a"), b"data: " + b"x" * (sse.MAX_EVENT_BYTES + 1), HANG))
    assert (result.answer, result.cause) == ("a", Cause.TOO_LARGE)


async def test_endless_reply_is_cut_off():
    result = await play(stream(*[delta("x" * 300_000)] * 8, HANG))
    assert (len(result.answer), result.cause) == (deltas.MAX_REPLY_CHARACTERS, Cause.TOO_LARGE)


def test_text_waiting_for_its_turn_counts_towards_the_limit():
    assert read(*[legacy(1, "x" * 300_000)] * 8, protocol="completions").cause is Cause.TOO_LARGE


async def test_id_in_the_header_is_known_before_any_frame():
    result = await play(stream(delta("a"), DONE, headers={"X-Generation-Id": "gen-header"}))
    assert result.events == [Identified("gen-header"), Text("a")]
    assert result.outcome.resolved_model == "fake-1"


def test_running_usage_is_replaced_and_is_final_only_at_the_end():
    running = [chunk({"content": "a"}, usage={"prompt_tokens": 5, "completion_tokens": n}) for n in (1, 2, 3)]
    assert read(*running, DONE).outcome.usage.output_tokens == 3
    assert read(*running, DONE).outcome.usage_is_final
    assert not read(*running).outcome.usage_is_final
    assert not read(*running, delta("more"), finish(), DONE).outcome.usage_is_final


COUNTS = {"prompt_tokens": 20_000, "completion_tokens": 50}
STOP = {"index": 0, "delta": {}, "finish_reason": "stop"}
OPENING = chunk({"content": "a"}, usage={"prompt_tokens": 20_000, "completion_tokens": 1})


@pytest.mark.parametrize(
    "frames",
    [
        [frame({"choices": [STOP | {"usage": COUNTS}], "usage": None})],
        [frame({"choices": [STOP | {"delta": {"usage": COUNTS}}]})],
        [
            frame(
                {"choices": [STOP], "usageMetadata": {"promptTokenCount": 20_000, "totalTokenCount": 20_050}}
            )
        ],
        [frame({"choices": [STOP], "prompt_eval_count": 20_000, "eval_count": 50})],
        [finish(usage={"inputTokens": 20_000, "outputTokens": 50})],
        [
            finish(
                usage={
                    "prompt_tokens": 0,
                    "completion_tokens": 0,
                    "input_tokens": 20_000,
                    "output_tokens": 50,
                }
            )
        ],
        [finish(usage={"input_tokens": 10, "cache_read_input_tokens": 19_990, "output_tokens": 50})],
        [finish(usage={"completion_tokens": 50, "total_tokens": 20_050})],
        [
            OPENING,
            delta("b"),
            finish(usage={"prompt_tokens": 0, "completion_tokens": 50, "total_tokens": 50}),
        ],
        [OPENING, delta("b"), finish(usage={"completion_tokens": 50})],
        [finish(usage=COUNTS), frame({"choices": [], "usage": {"cost": 0.5}})],
        [finish(usage=COUNTS), frame({"choices": [], "usage": dict.fromkeys(COUNTS, 0)})],
    ],
)
def test_counts_are_found_wherever_and_however_they_come(frames):
    outcome = read(delta("a"), *frames, DONE).outcome
    assert (outcome.usage.input_tokens, outcome.usage.output_tokens) == (20_000, 50)
    assert outcome.usage_is_final


def test_count_that_cannot_be_true_is_unknown():
    outdated = read(OPENING, delta("b"), finish(usage=COUNTS | {"completion_tokens": 0}), DONE).outcome.usage
    assert (outdated.input_tokens, outdated.output_tokens) == (20_000, None)
    assert usage_of(COUNTS | {"prompt_tokens": 0}).input_tokens is None
    assert usage_of(COUNTS | {"cost": 0}, "litellm").cost is None
    assert usage_of(COUNTS | {"cost": 0}, "openrouter").cost == 0


def test_usage_has_the_service_tier_that_any_frame_named():
    named = chunk({"content": "a"}, service_tier="priority")
    assert read(named, finish(usage=COUNTS), DONE).outcome.usage.service_tier == "priority"
    assert read(named, finish(usage=COUNTS, service_tier="default"), DONE).outcome.usage.service_tier == ""


def test_cost_keeps_every_digit():
    block = b'{"usage":{"prompt_tokens":1,"cost_usd":0.12345678901234567890123}}'
    read_usage = read(finish(), b"data: " + block + b"\n\n", DONE).outcome.usage
    assert read_usage.cost == Decimal("0.12345678901234567890123")
    assert read_usage.raw == {"prompt_tokens": 1, "cost_usd": "0.12345678901234567890123"}


@pytest.mark.parametrize(
    ("profile", "block", "cost", "unit", "is_estimate"),
    [
        ("genmux", GENMUX_USAGE, "0.071", "genmux unit", True),
        ("genmux", {"cost": 2}, "2", "genmux unit", False),
        ("generic", GENMUX_USAGE, "0.071", "provider unit", True),
        ("generic", {"cost": "0.5"}, "0.5", USD, False),
        ("generic", {"estimated_cost": 1e-05}, "0.00001", USD, True),
        ("generic", {"cost": {"usd": 0.25, "diem": 3}}, "0.25", USD, False),
        ("xark", {"cost_usd": 0, "prompt_tokens": 1}, "0", USD, False),
        (
            "openrouter",
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            "2.1",
            USD,
            False,
        ),
    ],
)
def test_cost_has_its_unit(profile, block, cost, unit, is_estimate):
    found = usage_of(block, profile)
    assert (found.cost, found.unit, found.cost_is_estimate) == (Decimal(cost), unit, is_estimate)


@pytest.mark.parametrize("nonsense", [-1, "NaN", float("inf"), float("nan"), 1e300, 10**30, True, [], "free"])
def test_nonsense_is_neither_a_cost_nor_a_count(nonsense):
    found = usage_of(
        {"prompt_tokens": 1, "completion_tokens": nonsense, "cost": nonsense, "cost_usd": nonsense}
    )
    assert (found.cost, found.output_tokens) == (None, None)
    json.dumps(found.raw, allow_nan=False)


def test_usage_of_zeros_is_no_usage():
    assert usage_of({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}) is None


def test_parts_never_exceed_their_whole():
    details = {"cached_tokens": 161, "cache_write_tokens": 5}
    found = usage_of(
        {"prompt_tokens": 7, "completion_tokens": 1, "reasoning_tokens": 9, "prompt_tokens_details": details}
    )
    assert (found.cached_tokens, found.cache_write_tokens, found.reasoning_tokens) == (7, 0, 1)


@pytest.mark.parametrize("start", [0, 1, 40])
async def test_responses_end_on_their_terminator_with_no_done(start):
    result = await play(
        stream(*events(text_event("a"), terminator(), start=start), HANG), protocol="responses"
    )
    assert (result.answer, result.outcome.ending, result.outcome.usage.output_tokens) == (
        "a",
        Ending.COMPLETE,
        4,
    )


def test_done_does_not_complete_a_responses_stream():
    assert read(*events(text_event("a")), DONE, protocol="responses").cause is Cause.CUT_OFF


def test_gap_in_sequence_numbers_is_a_failure():
    first, _, third, last = events(text_event("a"), text_event("b"), text_event("c"), terminator())
    result = read(first, third, last, protocol="responses")
    assert (result.answer, result.cause) == ("a", Cause.CUT_OFF)
    at_the_end = read(first, last, protocol="responses")
    assert (at_the_end.cause, at_the_end.outcome.usage_is_final) == (Cause.CUT_OFF, True)


def test_output_is_walked_by_type_when_no_delta_came():
    output = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"type": "web_search_call", "content": [{"text": "no"}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Yes"}]},
    ]
    result = read(*events(terminator(output=output)), protocol="responses")
    assert (result.reasoning, result.answer) == ("Hm", "Yes")


def test_response_stopped_by_a_filter_is_marked():
    last = terminator("incomplete", incomplete_details={"reason": "content_filter"})
    outcome = read(*events(last), protocol="responses").outcome
    assert (outcome.ending, outcome.filtered) == (Ending.COMPLETE, True)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1), (2, 3, 0, 1)])
def test_batched_completions_are_assembled_by_index(order):
    frames = [legacy(0, "a"), legacy(0, "b", "stop"), legacy(1, "c"), legacy(1, "d", "stop")]
    result = read(*(frames[index] for index in order), DONE, protocol="completions", profile="xark")
    assert (result.answer, result.outcome.ending) == ("ab\n\ncd", Ending.COMPLETE)


TURNS = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi\ufffd"}]
ASKS_USAGE = {"stream_options": {"include_usage": True}}
PROMPT = {"prompt": "Be brief.\n\nUser: Hi\ufffd\n\nAssistant:", "n": 1, "stop": ["\nUser:"]}


@pytest.mark.parametrize(
    ("profile", "protocol", "path", "fields"),
    [
        ("xark", "chat", "/chat/completions", {"messages": TURNS, "max_completion_tokens": 9, **ASKS_USAGE}),
        ("generic", "chat", "/chat/completions", {"messages": TURNS, "max_tokens": 9, **ASKS_USAGE}),
        ("mistral", "chat", "/chat/completions", {"messages": TURNS, "max_tokens": 9}),
        ("xark", "responses", "/responses", {"input": TURNS, "max_output_tokens": 9, "store": False}),
        ("xark", "completions", "/completions", {**PROMPT, "max_tokens": 9, **ASKS_USAGE}),
    ],
)
async def test_request_follows_the_profile_and_protocol(profile, protocol, path, fields):
    request = Request("m", [Message("system", "Be brief."), Message("user", "Hi\ud800")], 9)
    (sent,) = (await play(stream(), profile=profile, protocol=protocol, request=request)).requests
    assert (sent.target, sent.json) == ("/v1" + path, {"model": "m", "stream": True, **fields})
    assert sent.headers["authorization"] == f"Bearer {KEY}"
