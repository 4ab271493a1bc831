"""Nothing that a model wrote is lost or misplaced: numbers, endings, stray thoughts and sources."""

import pytest

from chatsite.upstream.events import Ending, Retracted, Text
from chatsite.upstream.sources import MOST_SOURCES
from tests.upstream.calling import read
from tests.upstream.fake_provider import DONE, chunk, delta, finish, frame
from tests.upstream.test_readers import events, legacy, terminator, text_event

N = "NUMERAL"
NUMERALS = ["2", "0", "-0", "0.0", "2.50", "1e5", "-1.10E-7", "0." + "123456789" * 4, "9" * 40, "1e999"]


def responses(*frames):
    return read(*events(*frames), protocol="responses")


@pytest.mark.parametrize(
    ("protocol", "field", "shape"),
    [
        ("chat", "answer", delta(N)),
        ("chat", "answer", chunk({"role": "assistant", "content": N, "reasoning": None})),
        ("chat", "answer", chunk({"content": [{"type": "text", "text": N}]})),
        ("chat", "reasoning", chunk({"reasoning_content": N})),
        ("chat", "reasoning", chunk({"reasoning_content": "", "reasoning": N})),
        ("chat", "reasoning", chunk({"reasoning_details": [{"text": N}]})),
        ("completions", "answer", legacy(0, N)),
        ("completions", "answer", delta(N)),
        ("responses", "answer", frame(text_event(N))),
        ("responses", "reasoning", frame({"type": "response.reasoning_text.delta", "delta": N})),
        ("responses", "answer", frame(terminator(output=[{"type": "message", "content": [{"text": N}]}]))),
    ],
)
def test_number_in_place_of_text_keeps_its_digits(protocol, field, shape):
    for numeral in NUMERALS:
        result = read(shape.replace(b'"NUMERAL"', numeral.encode()), DONE, protocol=protocol)
        assert getattr(result, field) == numeral


def test_other_values_are_not_text():
    assert read(*map(delta, [None, True, False, {}, "a"]), DONE).answer == "a"


@pytest.mark.parametrize(
    ("reasons", "ending", "marks"),
    [
        ("stop|STOP|end_turn|stop_sequence|eos_token|null", Ending.COMPLETE, {}),
        ("MAX_TOKENS|max_output_tokens|model_context_window_exceeded", Ending.TRUNCATED, {}),
        ("BLOCKLIST|content_filter: RECITATION|SPII|IMAGE_SAFETY", Ending.COMPLETE, {"filtered": True}),
        ("tool_calls|tool_use|MALFORMED_FUNCTION_CALL", Ending.COMPLETE, {"called_tool": True}),
        ("pause_turn", Ending.COMPLETE, {"unknown_reason": "pause_turn"}),
        ("7|<b>no</b>|sk-abc|" + "x" * 41, Ending.COMPLETE, {"unknown_reason": ""}),
        ("ERROR|internal_error", Ending.FAILED, {}),
    ],
)
def test_every_finish_reason_is_sorted_in_every_protocol(reasons, ending, marks):
    expected = {"ending": ending, "filtered": False, "called_tool": False, "unknown_reason": None} | marks
    for reason in reasons.split("|"):
        for result in (
            read(delta("a"), finish(reason), finish("stop"), DONE),
            read(legacy(0, "a", reason), DONE, protocol="completions"),
            responses(terminator("incomplete", incomplete_details={"reason": reason})),
        ):
            assert {name: getattr(result.outcome, name) for name in expected} == expected, reason


def test_tool_call_or_filter_behind_a_plain_ending_is_noticed():
    assert read(chunk({"tool_calls": [{"index": 0}]}), finish(), DONE).outcome.called_tool
    assert responses(terminator(output=[{"type": "function_call"}])).outcome.called_tool
    last = frame({"choices": [{"finish_reason": "stop", "native_finish_reason": "RECITATION"}]})
    assert read(last, DONE).outcome.filtered


def splits(text):
    yield list(text)
    for cut in range(len(text)):
        yield [text[:cut], text[cut:]]


@pytest.mark.parametrize(
    ("thoughts", "tag", "answer"),
    [
        ("They want 2 < 3.\n", "</think>\n\n", "Yes"),
        ("Easy.", "</think>", "Yes"),
        ("Easy. ", "</think> ", "Yes"),
        ("so add them", "</think>", "4"),
        ("先想一想。", "</think>", "你好🌍"),
        ("Hm\r\n", "</thinking>\r\n", "Yes\n</think>\nstill"),
        ("Explain `</think>`.\n```\n</think>\n```\n", "</think>\n", "It is `</think>`."),
        ("No answer follows.\n", "</think>", ""),
        ("", "</think>\n\n", "Yes"),
    ],
)
def test_thoughts_before_a_lone_closing_tag_are_reasoning(thoughts, tag, answer):
    for pieces in splits(thoughts + tag + answer):
        result = read(*map(delta, pieces), DONE)
        assert (result.reasoning, result.answer) == (thoughts, answer), pieces


@pytest.mark.parametrize(
    "text",
    [
        "Use `</think>` to end it.",
        "The tag </think> ends it.",
        "It ends with </think>\n\nThen the answer follows.",
        'Split at "</think>", or at **</think>**.',
        "</think> is a closing tag.",
        "Sure. </think> closes the block.",
        "</think>",
        "It looks like this:\n</think>\nand no more.",
        "Example\n```xml\nthoughts.\n</think>\n```",
        "Example\n\n    </think>\n",
        "Models write\n<think>\nHm.\n</think>\nand go on.",
        "Try `done.</think>Yes` here.",
        "标签</think>表示结束。",
        "<think>a</think>Done.\n</think>\nMore",
    ],
)
def test_answer_that_mentions_the_tag_is_untouched(text):
    for pieces in splits(text):
        assert read(*map(delta, pieces), DONE).answer == text.removeprefix("<think>a</think>"), pieces


def test_reasoning_in_a_field_of_its_own_leaves_the_answer_whole():
    thought = chunk({"reasoning": "Hm"})
    assert read(thought, delta("A.\n</think>\nB"), DONE).answer == "A.\n</think>\nB"
    assert read(thought, delta("</think>\nB"), DONE).answer == "B"


def test_nothing_is_held_back_and_no_delta_comes_twice():
    pieces = ["Hm.", "<", "/think", ">", "Yes"]
    sent = [each for each in read(*map(delta, pieces), DONE).events if type(each) in (Text, Retracted)]
    assert sent == [*map(Text, pieces[:-1]), Retracted(), Text("Yes")]


A, B = "https://a.example/", "http://b.example/x?y=1"


def listed(result):
    return [tuple(source.values()) for source in result.outcome.citations.sources(result.answer)]


def cites(url, title="", start=0, end=0):
    return {"url": url, "title": title, "start_index": start, "end_index": end}


def test_citations_keep_their_positions_and_take_titles_from_search_results():
    first = chunk({"content": "a"}, citations=[A])
    citations = [A, "javascript:alert(1)", None, B, 'https://c.example/a b"<\0']
    last = finish(citations=citations, search_results=[{"url": B, "title": "B\n title"}])
    assert listed(read(first, last, DONE)) == [
        (1, A, ""),
        (2, "", "javascript:alert(1)"),
        (4, B, "B title"),
        (5, "https://c.example/a%20b%22%3C", ""),
    ]
    assert listed(read(finish(search_results=[cites(B, "B"), cites(A)]))) == [(1, B, "B"), (2, A, "")]


@pytest.mark.parametrize(
    ("annotations", "expected"),
    [
        ([cites(A, "A"), cites(B, "B"), cites(A, "A")], [(1, A, "A"), (2, B, "B")]),
        ([cites(A, "A", 1, 4), cites(B, "B", 5, 8)], [(1, B, "B"), (3, A, "A")]),
    ],
)
def test_annotations_are_listed_once_under_the_number_that_they_point_at(annotations, expected):
    text = "a[3]b[1]"
    nested = [{"type": "url_citation", "url_citation": each} for each in annotations]
    flat = [{"type": "url_citation", **each} for each in annotations] + [
        {"type": "file_citation", "url": "x"}
    ]
    added = [{"type": "response.output_text.annotation.added", "annotation": each} for each in flat]
    last = terminator(output=[{"type": "message", "content": [{"text": text, "annotations": flat}]}])
    for result in (
        read(delta(text), *(chunk({"annotations": [each]}) for each in nested), DONE),
        read(
            delta(text), frame({"choices": [{"finish_reason": "stop", "message": {"annotations": nested}}]})
        ),
        responses(text_event(text), *added),
        responses(text_event(text), *added, last),
        responses(last),
    ):
        assert listed(result) == expected


def test_sources_are_bounded():
    many = [{"type": "url_citation", **cites(f"{A}{number}", "t" * 999)} for number in range(5000)]
    sources = listed(read(chunk({"annotations": many}, citations=[A + "x" * 9000])))
    assert len(sources) == MOST_SOURCES
    assert max(len(url + title) for _, url, title in sources) < 300
