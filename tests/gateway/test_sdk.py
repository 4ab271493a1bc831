"""OpenAI's own client is the judge of whether the shapes are OpenAI's."""

import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.gateway.calling import RESPONSES, WITH_USAGE, frames, post, sdk

# The SDK marks the legacy endpoint as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

TEXT = "Hello, 你好🌍\u2028again"
SAY = f"/say {TEXT}"
ASK = {"model": "scripted", "messages": [{"role": "user", "content": SAY}]}


@pytest.fixture
def client(xark):
    with sdk(xark) as client:
        yield client


def test_chat_streamed_and_blocking(client):
    with client.chat.completions.stream(**ASK, **WITH_USAGE) as stream:
        streamed = stream.get_final_completion()
    blocking = client.chat.completions.create(**ASK)
    assert streamed.choices[0].message.content == blocking.choices[0].message.content == TEXT
    assert streamed.usage.cost_usd == blocking.usage.cost_usd > 0


@pytest.mark.parametrize(("think", "items"), [("", ["message"]), ("/think 4 ", ["reasoning", "message"])])
def test_responses_streamed_and_blocking(client, think, items):
    with client.responses.stream(model="scripted", input=think + SAY) as stream:
        streamed = stream.get_final_response()
    message = {"role": "user", "content": [{"type": "input_text", "text": think + SAY}]}
    for response in (streamed, client.responses.create(model="scripted", input=[message])):
        assert response.output_text == TEXT
        assert [item.type for item in response.output] == items
        assert response.usage.output_tokens_details.reasoning_tokens == (4 if think else 0)


def test_completions_streamed_and_blocking(client):
    chunks = client.completions.create(model="scripted", prompt=SAY, stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == TEXT
    blocking = client.completions.create(model="scripted", prompt=[SAY, "/say two"])
    assert [(choice.index, choice.text) for choice in blocking.choices] == [(0, TEXT), (1, "two")]


def test_genmux_streamed_and_blocking(genmux):
    with sdk(genmux) as client:
        chunks = list(client.chat.completions.create(**ASK, stream=True))
        blocking = client.chat.completions.create(**ASK)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == TEXT
    assert chunks[-1].usage.cost == blocking.usage.cost > 0


def test_payloads_have_every_field_that_the_sdk_requires(xark):
    for frame in frames(xark, "/think 2 /say Hi", **WITH_USAGE)[:-1]:
        assert ChatCompletionChunk.model_validate(frame).id
    for event in frames(xark, "/think 2 /say Hi", RESPONSES):
        assert TypeAdapter(ResponseStreamEvent).validate_python(event).type == event["type"]
    assert ChatCompletion.model_validate(post(xark, "Hi", stream=False).json()).usage
    assert Response.model_validate(post(xark, "Hi", RESPONSES, stream=False).json()).usage


def test_models_and_errors(client):
    assert [model.id for model in client.models.list()] == ["scripted"]
    with pytest.raises(openai.NotFoundError, match="'local' does not exist"):
        client.chat.completions.create(**ASK | {"model": "local"})
    with pytest.raises(openai.APIError, match="用户额度不足"):
        list(client.completions.create(model="scripted", prompt="/fault credit 2", stream=True))
