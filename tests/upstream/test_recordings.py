"""Streams recorded from real providers. They are kept outside the repository, in ../shared/streams."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from chatsite.upstream.events import USD, Cause, Identified
from tests.upstream.calling import play, read, split_randomly
from tests.upstream.fake_provider import stream

STREAMS = Path(__file__).resolve().parents[3] / "shared" / "streams"
if not STREAMS.is_dir():
    pytest.skip("the recorded streams are not beside this checkout", allow_module_level=True)
EXPECTED = json.loads((STREAMS / "expected.json").read_text(encoding="utf-8"))


def recording(name):
    return (STREAMS / name).read_bytes()


def check(result, expected):
    usage = result.outcome.usage
    assert result.outcome.ending == expected["status"]
    assert result.answer == expected["answer"]
    assert (usage and usage.input_tokens) == expected.get("input_tokens")
    assert (usage and usage.output_tokens) == expected.get("output_tokens")
    assert (usage and usage.cost) == (Decimal(expected["cost_usd"]) if "cost_usd" in expected else None)
    assert result.outcome.usage_is_final == bool(usage)
    assert not usage or usage.unit == USD
    identified = [event.generation_id for event in result.events if isinstance(event, Identified)]
    assert identified == [result.outcome.generation_id] * bool(result.outcome.generation_id)


def options_for(expected):
    return {"protocol": expected["protocol"], "profile": "perplexity" if "needs" in expected else "generic"}


@pytest.mark.parametrize("name", EXPECTED)
async def test_recording_gives_its_values_through_a_socket_however_it_is_split(name):
    for seed, longest in enumerate((30, 300, 3000, 10**6)):
        pieces = split_randomly(recording(name), random.Random(seed), longest)
        result = await play(stream(*pieces, chunked=seed != 1), **options_for(EXPECTED[name]))
        check(result, EXPECTED[name])


@pytest.mark.parametrize("name", EXPECTED)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_recording_reads_the_same_in_tiny_pieces_with_any_line_ending(name, newline):
    data = b"\xef\xbb\xbf" + recording(name).replace(b"\r\n", b"\n").replace(b"\n", newline)
    check(read(*split_randomly(data, random.Random(name), 3), **options_for(EXPECTED[name])), EXPECTED[name])


@pytest.mark.parametrize("name", [name for name in EXPECTED if "needs" in EXPECTED[name]])
async def test_generic_profile_fails_a_stream_without_done_but_keeps_text_and_usage(name):
    result = await play(stream(recording(name)))
    check(result, EXPECTED[name] | {"status": "failed"})
    assert result.cause is Cause.CUT_OFF


@pytest.mark.parametrize("name", [name for name in EXPECTED if "reasoning" in name or "thinking" in name])
def test_recorded_reasoning_is_kept_apart(name):
    assert len(read(recording(name), protocol=EXPECTED[name]["protocol"]).reasoning) > 10


@pytest.mark.parametrize("name", EXPECTED)
def test_only_recorded_refusals_are_marked(name):
    assert read(recording(name), protocol=EXPECTED[name]["protocol"]).outcome.refused == ("refusal" in name)


def test_quota_error_inside_a_responses_stream_is_out_of_credit():
    assert read(recording("openai-responses-failed.sse"), protocol="responses").cause is Cause.OUT_OF_CREDIT


@pytest.mark.parametrize("name", [name for name in EXPECTED if "output_tokens" in EXPECTED[name]])
def test_deltas_are_counted_however_the_bytes_are_split(name):
    pieces = split_randomly(recording(name), random.Random(name), 50)
    whole, split = (read(*each, **options_for(EXPECTED[name])) for each in ([recording(name)], pieces))
    assert bool(whole.answer) <= whole.outcome.deltas == split.outcome.deltas


def test_recorded_citations_are_listed_once():
    sources = read(recording("perplexity-chat-cumulative-cost.sse")).outcome.citations.sources("")
    assert [source["number"] for source in sources if source["url"].startswith("https://")] == [*range(1, 9)]
