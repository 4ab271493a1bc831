from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatsite.catalog.available import AvailableModel
from chatsite.chat import context
from chatsite.chat.context import Exchange
from chatsite.chat.refusals import Refusal
from chatsite.upstream.endpoint import Endpoint
from chatsite.upstream.profiles import PROFILES


def model(window=None):
    endpoint = Endpoint("http://127.0.0.1:1/v1", "", PROFILES["generic"])
    return AvailableModel(1, "m", "m", 1, "p", endpoint, None, None, False, window, 4096, {}, None)


def exchange(prompt, answer):
    return Exchange(uuid4(), None, prompt, answer, "complete", "", None)


def assert_strict(messages):
    roles = [message.role for message in messages if message.role != "system"]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    assert all(message.content.strip() for message in messages)


words = st.text(min_size=1, max_size=300).filter(str.strip)
answers = st.sampled_from(["", " \n"]) | words
histories = st.lists(st.builds(exchange, words, answers), max_size=12)


@given(answers, histories, words, answers, st.none() | st.integers(6000, 9000))
def test_context_alternates_and_is_bounded_by_its_bytes_however_often_it_is_halved(
    system, history, prompt, begun, window
):
    built = context.build(model(window), system, history, prompt, begun, 4096)
    assert built.size.most_tokens > sum(len(message.content.encode()) for message in built.messages)
    messages = built.messages
    while messages:
        assert_strict(messages)
        assert any(message.content.endswith(prompt) for message in messages)
        assert (messages[0].role == "system") == bool(system.strip())
        messages = context.halved(messages)


def test_oldest_turns_go_first_and_the_cap_leaves_room_for_context():
    history = [exchange(f"{number} " + "word " * 300, "Yes") for number in range(10)]
    built = context.build(model(2048), "Be brief.", history, "Now?", "", 4096)
    assert built.output_cap == 1024
    assert 5 < built.trimmed < 10
    assert built.messages[1].content == history[built.trimmed].prompt


def test_message_longer_than_the_window_does_not_fit():
    with pytest.raises(Refusal, match="too long for this model"):
        context.build(model(2048), "", [], "word " * 5000, "", 4096)


def test_message_that_got_no_answer_is_not_sent_again_and_takes_no_room():
    history = [exchange("Kept", "Yes"), exchange("Refused " * 5000, ""), exchange("Stopped", " \n")]
    built = context.build(model(2048), "", history, "Next", "", 100)
    assert ([message.content for message in built.messages], built.trimmed) == (["Kept", "Yes", "Next"], 0)
