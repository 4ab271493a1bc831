"""Whatever a provider sends, the readers end with storable text and a sane outcome."""

import contextlib
import json
import os

from hypothesis import given, settings
from hypothesis import strategies as st

from chatsite.upstream.errors import failure_from_body, presentable
from chatsite.upstream.events import Ending, UnknownShape
from chatsite.upstream.listing import read_models
from chatsite.upstream.profiles import Protocol
from chatsite.upstream.text import storable
from tests.upstream.calling import read, split_randomly
from tests.upstream.fake_provider import DONE, delta, frame

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 0))
fuzzing = settings(max_examples=EXAMPLES or 100, derandomize=not EXAMPLES, deadline=None, database=None)

KEYS = (
    "id model choices delta content text index finish_reason reasoning reasoning_details thinking refusal"
    " usage prompt_tokens completion_tokens total_tokens cost cost_usd cost_in_usd_ticks"
    " error message code type x_groq response output summary sequence_number data pricing prompt"
    " citations search_results annotations url_citation url title start_index end_index"
)
WORDS = (
    "stop length error thinking message reasoning <think> </think> response.output_text.delta"
    " response.completed response.failed response.refusal.delta"
)
any_text = st.text(st.characters() | st.sampled_from("\0\ud83c\udf0d\n"), max_size=8)
leaves = st.none() | st.booleans() | st.integers() | st.floats() | any_text | st.sampled_from(WORDS.split())


def objects(values):
    return st.dictionaries(st.sampled_from(KEYS.split()), values, max_size=5)


values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | objects(inner), max_leaves=12)
frames = st.one_of(
    values.map(frame),
    objects(values).map(lambda block: frame({"usage": block})),
    objects(values).map(lambda choice: frame({"choices": [choice]})),
    objects(values).map(lambda fields: frame({"choices": [{"delta": fields}]})),
    objects(values).map(lambda response: frame({"type": "response.completed", "response": response})),
    st.sampled_from([DONE, b"data: ", b"event: error\n", b"\r", b"\n"]),
    st.binary(max_size=10),
)


def assert_storable(text):
    assert b"\0" not in text.encode()


def assert_sane(result):
    outcome = result.outcome
    assert (outcome.ending is Ending.FAILED) == bool(outcome.failure)
    assert outcome.ending in Ending
    assert_storable(result.answer + result.reasoning + outcome.generation_id + outcome.resolved_model)
    for source in outcome.citations.sources(result.answer):
        assert_storable(source["url"] + source["title"])
    if usage := outcome.usage:
        assert usage.cost is None or 0 <= usage.cost <= 10**6
        assert all(0 <= (count or 0) < 2**31 for count in (usage.input_tokens, usage.output_tokens))
        stored = json.dumps(usage.raw, ensure_ascii=False, allow_nan=False).encode()
        assert b"\\u0000" not in stored.replace(b"\\\\", b"")


@fuzzing
@given(st.lists(frames, max_size=6).map(b"".join), st.randoms(use_true_random=True))
def test_any_stream_reads_sanely_and_the_same_however_it_is_split(data, random):
    for protocol in Protocol:
        whole, split = (
            read(data, protocol=protocol),
            read(*split_randomly(data, random, 9), protocol=protocol),
        )
        assert_sane(whole)
        assert_sane(split)
        assert (whole.outcome.ending, whole.outcome.usage) == (split.outcome.ending, split.outcome.usage)


@fuzzing
@given(st.text().filter(lambda text: "<" not in text), st.randoms(use_true_random=True))
def test_text_split_between_any_utf16_units_arrives_whole(text, random):
    data = text.encode("utf-16-le")
    units = [chr(int.from_bytes(data[at : at + 2], "little")) for at in range(0, len(data), 2)]
    deltas = [delta("".join(piece)) for piece in split_randomly(units, random, 3)]
    assert read(*deltas, DONE).answer == text.replace("\0", "")


@fuzzing
@given(any_text)
def test_storable_text_is_storable_and_stays_as_it_is(text):
    assert_storable(storable(text))
    assert storable(storable(text)) == storable(text)


@fuzzing
@given(values.map(lambda value: json.dumps(value).encode()) | st.binary())
def test_any_error_body_gives_a_storable_detail(body):
    assert_storable(presentable(failure_from_body(body, 400), "").detail)


@fuzzing
@given(values)
def test_any_model_list_is_read_or_reported(answer):
    with contextlib.suppress(UnknownShape):
        assert all(
            model.id and (not model.price or model.price.amounts["input"] >= 0)
            for model in read_models(answer)
        )


def test_deep_nesting_and_huge_numbers_are_survived():
    for value in (
        b"[" * 100_000,
        b"[" * 900 + b"]" * 900,
        b"9" * 100_000,
        b"1e999999999999999999999",
        b"1e-9999999",
    ):
        for key in (b"error", b"usage", b"choices", b"message"):
            for shape in (
                value,
                b'{"cost":%s,"prompt_tokens":%s}' % (value, value),
                b'[{"finish_reason":%s}]' % value,
            ):
                assert_sane(read(b'data: {"%s":%s}\n\n' % (key, shape), DONE))
