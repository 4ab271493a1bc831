"""Plain requests to a running gateway, with the frames split by hand."""

import json
from contextlib import contextmanager
from decimal import Decimal

import openai

CHAT = "/v1/chat/completions"
RESPONSES = "/v1/responses"
COMPLETIONS = "/v1/completions"
WITH_USAGE = {"stream_options": {"include_usage": True}}


def sdk(gateway):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=gateway.base_url, api_key="any", max_retries=0, http_client=http)


def body(text, path=CHAT, **fields):
    prompts = {
        CHAT: {"messages": [{"role": "user", "content": text}]},
        RESPONSES: {"input": text},
        COMPLETIONS: {"prompt": text},
    }
    return {"model": "scripted", "stream": True, **prompts[path], **fields}


def post(gateway, text, path=CHAT, **fields):
    return gateway.http.post(path, json=body(text, path, **fields))


def exact(text):
    return json.loads(text, parse_float=Decimal)


def payloads(content):
    *events, rest = content.split(b"\n\n")
    assert rest == b""
    data = [event.split(b"\n")[-1].removeprefix(b"data: ") for event in events]
    return ["[DONE]" if item == b"[DONE]" else exact(item) for item in data]


def frames(gateway, text, path=CHAT, **fields):
    return payloads(post(gateway, text, path, **fields).raise_for_status().content)


def answer(gateway, text, **fields):
    response = post(gateway, text, stream=False, **fields).raise_for_status()
    return response.json()["choices"][0]["message"]["content"]


def price(prompt_tokens, completion_tokens):
    return (prompt_tokens * Decimal("0.82") + completion_tokens * Decimal("2.55")) / 1_000_000


@contextmanager
def listening(gateway, text, path=CHAT, **fields):
    """An open stream, which is hung up on at the end of the block."""
    with gateway.http.stream("POST", path, json=body(text, path, **fields)) as response:
        yield response.raise_for_status()


def hang_up_after(gateway, tokens, text, **fields):
    with listening(gateway, text, **fields):
        gateway.wait_for_call(lambda call: call["running"] and call["delivered_tokens"] >= tokens)
    return gateway.wait_until_idle()[-1]
