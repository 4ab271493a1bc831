"""The real model, through the gateway."""

import psutil
import pytest

from tests.gateway.calling import CHAT, COMPLETIONS, WITH_USAGE, answer, listening, post, sdk
from tests.gateway.harness import TEST_MODEL, require_test_model, run_gateway, wait_until

# The SDK marks the legacy endpoint as deprecated.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")]

QUESTION = "What is the capital of France?"
GREEDY = {"model": "local", "temperature": 0}
ENDLESS = "".join(f"{number}, " for number in range(1, 30))


@pytest.fixture(scope="module")
def shared_gateway():
    require_test_model()
    with run_gateway(local_model=TEST_MODEL, cancel_lag=0) as gateway:
        assert gateway.models()["local"]["status"]["state"] == "idle"
        assert psutil.Process(gateway.process.pid).children() == []
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    shared_gateway.reset()
    return shared_gateway


def worker_of(gateway):
    return psutil.Process(gateway.process.pid).children()[0]


def test_it_answers_on_all_three_endpoints(gateway):
    with sdk(gateway) as client:
        messages = [{"role": "user", "content": QUESTION}]
        with client.chat.completions.stream(
            messages=messages, max_tokens=12, **GREEDY, **WITH_USAGE
        ) as stream:
            snapshot = [event for event in stream if event.type == "chunk"][-1].snapshot
        response = client.responses.create(input=QUESTION, max_output_tokens=12, **GREEDY)
        completion = client.completions.create(
            prompt="one, two, three,", stop=[",", "."], max_tokens=9, **GREEDY
        )
    assert "Paris" in snapshot.choices[0].message.content
    assert "Paris" in response.output_text
    assert (completion.choices[0].text.strip(), completion.choices[0].finish_reason) == ("four", "stop")
    assert snapshot.usage.prompt_tokens == response.usage.input_tokens > 20
    model = gateway.models()["local"]
    assert (model["name"], model["context_length"]) == ("SmolLM2-135M-Instruct", 8192)


@pytest.mark.parametrize("cap", [1, 2, 3, 4, 7])
def test_the_cap_holds_in_the_middle_of_a_character(gateway, cap):
    reply = post(gateway, "龘🌍" * 8, COMPLETIONS, stream=False, max_tokens=cap, **GREEDY).json()
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (cap, "length")


@pytest.mark.parametrize("words", [9_000, 900_000])
def test_a_prompt_beyond_the_window_is_refused(gateway, words):
    assert post(gateway, "word " * words, CHAT, **GREEDY).json()["error"]["code"] == "context_length_exceeded"


@pytest.mark.parametrize("prompt", [ENDLESS, "word " * 7000], ids=["writing", "reading the prompt"])
def test_hanging_up_stops_the_models_work(gateway, prompt):
    with listening(gateway, prompt, COMPLETIONS, **GREEDY):
        worker = worker_of(gateway)
        used_at_start = worker.cpu_times().user
        wait_until(lambda: worker.cpu_times().user > used_at_start + 1)
    assert gateway.wait_until_idle()[0]["outcome"] == "cancelled"
    used_at_stop = worker.cpu_times().user
    wait_until(lambda: worker.cpu_percent(interval=0.3) < 5)
    assert worker.cpu_times().user - used_at_stop < 3


def test_a_crash_fails_the_running_reply_and_the_model_comes_back(gateway):
    with listening(gateway, ENDLESS, COMPLETIONS, **GREEDY) as response:
        gateway.wait_for_call(lambda call: call["delivered_tokens"])
        worker_of(gateway).kill()
        assert b"upstream_error" in response.read()
    wait_until(lambda: post(gateway, "Hi", max_tokens=1, **GREEDY).is_success)
    assert "Paris" in answer(gateway, QUESTION, max_tokens=12, **GREEDY)
