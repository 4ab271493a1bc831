import json
import socket
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime

import pytest

from chatsite.upstream import call, retries
from chatsite.upstream.errors import LONGEST_DETAIL, failure_from_body
from chatsite.upstream.events import Cause, Ending, Waiting
from tests.upstream.calling import KEY, call_at, play
from tests.upstream.fake_provider import (
    DONE,
    DROP,
    HANG,
    USAGE,
    FakeProvider,
    Reply,
    answer,
    delta,
    error,
    finish,
    frame,
    json_reply,
    stream,
    usage,
)

QUOTA = {"error": {"message": "用户额度不足", "type": "one_api_error", "code": "insufficient_user_quota"}}
SPEND_CAP = {"error_code": "enforced_spend_limit_reached"}
EXHAUSTED = "RESOURCE_EXHAUSTED"


def says(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (429, says("Top up", code="insufficient_credits"), Cause.OUT_OF_CREDIT),
        (429, says("You exceeded your current quota", type="insufficient_quota"), Cause.OUT_OF_CREDIT),
        (400, says("Over", type="budget_exceeded", code="400"), Cause.OUT_OF_CREDIT),
        (400, says("Your credit balance is too low"), Cause.OUT_OF_CREDIT),
        (402, says("This request requires more credits, or fewer max_tokens"), Cause.OUT_OF_CREDIT),
        (403, QUOTA, Cause.OUT_OF_CREDIT),
        (403, says("余额不足"), Cause.OUT_OF_CREDIT),
        (403, says("Key limit exceeded (total limit). Manage it in settings", code=403), Cause.OUT_OF_CREDIT),
        (403, says("Org member budget limit exceeded (monthly limit)"), Cause.OUT_OF_CREDIT),
        (403, says("No", metadata={"error_type": "payment_required"}), Cause.OUT_OF_CREDIT),
        (400, says("No", metadata={"error_type": "token_limit_exceeded"}), Cause.OUT_OF_CREDIT),
        (400, says("You have reached your specified workspace API usage limits."), Cause.OUT_OF_CREDIT),
        (429, says("You have reached your API usage limits", type="rate_limit_error"), Cause.OUT_OF_CREDIT),
        (429, says("No", type="rate_limit_error", details=SPEND_CAP), Cause.OUT_OF_CREDIT),
        (429, [says("Your prepayment credits are depleted.", status=EXHAUSTED)], Cause.OUT_OF_CREDIT),
        (429, [says("Your project has exceeded its spending cap.", status=EXHAUSTED)], Cause.OUT_OF_CREDIT),
        (429, [says("You exceeded your current quota, check billing", status=EXHAUSTED)], Cause.RATE_LIMITED),
        (429, says("On tokens per min (TPM): Limit 900, Used 800, Requested 200"), Cause.RATE_LIMITED),
        (403, says("Request blocked: prompt injection patterns detected"), Cause.CONTENT_FILTER),
        (
            403,
            says("Blocked by a guardrail", metadata={"error_type": "permission_denied"}),
            Cause.CONTENT_FILTER,
        ),
        (403, says("No", metadata={"error_type": "content_policy_violation"}), Cause.CONTENT_FILTER),
        (400, says("Output blocked by content filtering policy"), Cause.CONTENT_FILTER),
        (400, says("The prompt was blocked: PROHIBITED_CONTENT"), Cause.CONTENT_FILTER),
        (403, says("No", metadata={"error_type": "permission_denied"}), Cause.BAD_KEY),
        (403, says("Sonar is now the Agent API. Use /v1/responses"), Cause.UNKNOWN_MODEL),
        (429, says("Slow down"), Cause.RATE_LIMITED),
        (429, says("See billing to raise your limit", code="rate_limit_exceeded"), Cause.RATE_LIMITED),
        (401, says("No"), Cause.BAD_KEY),
        (401, says("The model or its key does not exist"), Cause.BAD_KEY),
        (400, [says("API key not valid.", status="INVALID_ARGUMENT")], Cause.BAD_KEY),
        (400, {"code": "Client specified an invalid argument", "error": "Incorrect API key"}, Cause.BAD_KEY),
        (404, says("No", code="model_not_found"), Cause.UNKNOWN_MODEL),
        (404, says('model "llama9" not found, try pulling it first'), Cause.UNKNOWN_MODEL),
        (400, says("x/y is not a valid model ID", code=400), Cause.UNKNOWN_MODEL),
        (404, says("model: claude-9", type="not_found_error"), Cause.UNKNOWN_MODEL),
        (404, {"detail": "Not Found"}, Cause.PROVIDER_ERROR),
        (400, says("Filtered", code="content_filter"), Cause.CONTENT_FILTER),
        (403, says("x requires moderation. Your input was flagged"), Cause.CONTENT_FILTER),
        (504, "Gateway Timeout", Cause.TIMEOUT),
        (None, says("Upstream said no", code=429), Cause.RATE_LIMITED),
        (500, None, Cause.PROVIDER_ERROR),
    ],
)
def test_error_is_given_its_cause(status, body, cause):
    assert failure_from_body(json.dumps(body).encode(), status).cause is cause


@pytest.mark.parametrize(
    ("body", "window"),
    [
        (says("This model's maximum context length is 8,192 tokens. However, you requested 9000"), 8192),
        (says("the request exceeds the available context size", n_ctx=2048), 2048),
        (says("request (5000 tokens) exceeds the available context size (4096 tokens)"), 4096),
        (says("prompt is too long: 210000 tokens > 200000 maximum"), 200000),
        (
            {"message": "Prompt is too large for model with 32768 maximum context length"},
            32768,
        ),
        (says("The input token count (9) exceeds the maximum number of tokens allowed (1048576)."), 1048576),
        (says("Please reduce the length", code="context_length_exceeded"), None),
    ],
)
def test_context_error_gives_the_window_if_it_names_one(body, window):
    failure = failure_from_body(json.dumps(body).encode(), 400)
    assert (failure.cause, failure.context_window) == (Cause.CONTEXT_TOO_LONG, window)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 45000."),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 30,000, Requested 45,000,"),
        (429, "Rate limit reached on tokens per min. Limit: 30000, Used 0, Requested: 45000."),
    ],
)
async def test_request_too_large_for_a_minutes_tokens_is_too_long_and_not_retried(status, words):
    result = await play(error(status, words, "rate_limit_exceeded"))
    assert (result.cause, result.outcome.failure.context_window) == (Cause.CONTEXT_TOO_LONG, 30_000)
    assert len(result.requests) == 1 and not result.outcome.may_be_billed


@pytest.mark.parametrize(
    ("reply", "cause", "billed"),
    [
        (error(429, "Top up", "insufficient_credits"), Cause.OUT_OF_CREDIT, False),
        (json_reply(QUOTA, 403, {"Content-Type": "text/event-stream"}), Cause.OUT_OF_CREDIT, False),
        (stream(frame(QUOTA), status=403), Cause.OUT_OF_CREDIT, False),
        (stream(frame(says("No", code="budget_exceeded")), status=429), Cause.OUT_OF_CREDIT, False),
        (json_reply(QUOTA, 500), Cause.OUT_OF_CREDIT, False),
        (json_reply(QUOTA, 200), Cause.OUT_OF_CREDIT, False),
        (stream(json.dumps(QUOTA).encode()), Cause.OUT_OF_CREDIT, False),
        (stream(frame(QUOTA), DONE), Cause.OUT_OF_CREDIT, False),
        (stream(delta("a"), frame(QUOTA)), Cause.OUT_OF_CREDIT, True),
        (stream(delta(""), frame(says("Slow down", code=429))), Cause.RATE_LIMITED, True),
        (error(401, "No"), Cause.BAD_KEY, False),
        (error(400, "Bad"), Cause.PROVIDER_ERROR, False),
        (error(404, "No", "model_not_found"), Cause.UNKNOWN_MODEL, False),
        (Reply((b"<html>Not Found</html>",), 404), Cause.NOT_EVENT_STREAM, False),
        (json_reply({"detail": "Method Not Allowed"}, 405), Cause.NOT_EVENT_STREAM, False),
        (Reply(status=301, headers={"Location": "/login"}), Cause.NOT_EVENT_STREAM, False),
        (error(500, "Oops"), Cause.PROVIDER_ERROR, True),
        (Reply((b"<html><title>502 Bad Gateway</title>",), 502), Cause.PROVIDER_ERROR, True),
        (Reply(status=504), Cause.TIMEOUT, True),
        (Reply((b'{"err', DROP), 401), Cause.BAD_KEY, False),
        (Reply(before_headers=(DROP,)), Cause.CUT_OFF, True),
        (Reply(before_headers=(b"SSH-2.0\r\n\r\n", HANG)), Cause.CUT_OFF, True),
        (
            Reply(
                before_headers=(
                    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
                    0.01,
                    b"zz\r\n",
                    HANG,
                )
            ),
            Cause.CUT_OFF,
            True,
        ),
        (stream(), Cause.CUT_OFF, True),
        (stream(b": ping\n\n", DROP), Cause.CUT_OFF, True),
        (Reply((b"<html><title>Welcome</title>",)), Cause.NOT_EVENT_STREAM, True),
        (Reply((b"<p>\n\n" * 50_000,) * 5 + (HANG,)), Cause.NOT_EVENT_STREAM, True),
        (Reply(status=204, chunked=False), Cause.NOT_EVENT_STREAM, True),
    ],
)
async def test_failure_is_not_retried_and_says_whether_it_may_be_billed(reply, cause, billed):
    result = await play(reply, deadline=20)
    assert (result.outcome.ending, result.cause, result.outcome.may_be_billed) == (
        Ending.FAILED,
        cause,
        billed,
    )
    assert len(result.requests) == 1
    assert "Internal" not in result.outcome.failure.detail


@pytest.mark.parametrize(("profile", "billed"), [("azure", True), ("openai", False)])
async def test_filtered_prompt_is_billed_only_where_the_provider_bills_it(profile, billed):
    outcome = (await play(error(400, "Filtered", "content_filter"), profile=profile)).outcome
    assert (outcome.may_be_billed, outcome.filtered) == (billed, True)


async def test_blocking_answer_to_a_streamed_request_fails_but_keeps_its_cost():
    body = {"id": "gen-9", "choices": [{"message": {"content": "Hi"}}], "usage": USAGE}
    result = await play(json_reply(body))
    assert (result.cause, result.outcome.generation_id) == (Cause.NOT_EVENT_STREAM, "gen-9")
    assert (result.outcome.usage.cost, result.outcome.usage_is_final) == (Decimal("0.00019799"), True)


async def test_stream_under_a_wrong_content_type_is_read():
    result = await play(
        Reply((delta("é"), finish(), DONE), headers={"Content-Type": "text/plain; charset=ascii"})
    )
    assert (result.answer, result.outcome.ending) == ("é", Ending.COMPLETE)


async def test_usage_after_an_error_is_kept_and_a_silent_provider_is_then_left(monkeypatch):
    monkeypatch.setattr(call, "AFTER_ERROR_SECONDS", 0.5)
    result = await play(stream(delta("a"), frame(says("Oops")), usage(), HANG))
    assert (result.answer, result.outcome.failure.detail, result.outcome.usage.output_tokens) == (
        "a",
        "Oops",
        77,
    )


async def test_redirect_is_not_followed():
    async with FakeProvider(answer("a")) as elsewhere:
        result = await play(Reply(status=307, headers={"Location": elsewhere.url}))
    assert elsewhere.connections == 0
    assert elsewhere.url in result.outcome.failure.detail
    assert not result.outcome.may_be_billed


@pytest.mark.parametrize("padding", [0, LONGEST_DETAIL - 25, 50_000])
@pytest.mark.parametrize("in_stream", [False, True])
async def test_detail_is_bounded_storable_and_free_of_the_key(padding, in_stream):
    body = says("x" * padding + f"{KEY} \0 \ud800 is wrong")
    reply = stream(delta("a"), frame(body)) if in_stream else json_reply(body, 401)
    detail = (await play(reply)).outcome.failure.detail
    assert KEY[:8] not in detail
    assert b"\0" not in detail.encode()
    assert len(detail) <= LONGEST_DETAIL


async def test_unreachable_provider_is_retried_and_costs_nothing():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        result = await call_at(url)
    assert (result.cause, result.outcome.may_be_billed, len(result.waits)) == (Cause.UNREACHABLE, False, 2)
    assert url in result.outcome.failure.detail


async def test_untrusted_certificate_is_refused_at_once(tls, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    result = await play(answer("a"), tls=tls)
    assert (result.cause, result.requests, result.waits) == (Cause.UNREACHABLE, [], [])
    assert "certificate" in result.outcome.failure.detail


async def test_busy_provider_is_retried_after_the_wait_that_it_asks_for():
    limited = error(429, "Slow down", headers={"Retry-After": "0.02"})
    busy = error(503, "Busy", headers={"retry-after-ms": "30", "Retry-After": "50"})
    result = await play(limited, busy, answer("a"))
    assert result.waits == [Waiting(0.02, Cause.RATE_LIMITED), Waiting(0.03, Cause.PROVIDER_ERROR)]
    assert (result.outcome.ending, result.outcome.failure, result.answer) == (Ending.COMPLETE, None, "a")


async def test_retry_never_takes_the_connection_that_carried_the_refusal():
    async with FakeProvider(error(503, "Busy"), answer("a")) as provider:
        assert (await call_at(provider.url)).answer == "a"
    assert provider.connections == 2


async def test_retries_run_out():
    result = await play(error(429, "Slow down"))
    assert (result.cause, len(result.requests), result.outcome.may_be_billed) == (
        Cause.RATE_LIMITED,
        3,
        False,
    )


@pytest.mark.parametrize(("seconds", "deadline"), [("3600", 300), ("30", 20)])
async def test_wait_that_is_too_long_is_not_begun(seconds, deadline):
    result = await play(error(429, "Slow down", headers={"Retry-After": seconds}), deadline=deadline)
    assert (result.cause, result.waits) == (Cause.RATE_LIMITED, [])


def test_retry_after_may_be_a_date_or_nonsense():
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=1000), usegmt=True)
    assert 900 < retries.wait_before_retry(0, {"retry-after": date}) <= 1000
    for nonsense in ("-1", "NaN", "soon", "", "Mon, 99 Jan 99999 00:00:00 GMT"):
        assert 0 < retries.wait_before_retry(0, {"retry-after": nonsense}) < 1


def refusing(*names):
    """Mistral's way of refusing a field."""

    def reply(request):
        for name in set(names) & set(request.json):
            detail = {
                "type": "extra_forbidden",
                "loc": ["body", name],
                "msg": "Extra inputs are not permitted",
            }
            return json_reply({"object": "error", "message": {"detail": [detail]}}, 422)
        return answer("a")

    return reply


async def test_refused_fields_are_dropped_or_renamed_and_that_is_remembered():
    async with FakeProvider(refusing("stream_options", "max_tokens")) as provider:
        results = [await call_at(provider.url) for _ in range(2)]
    assert [(result.answer, len(result.waits)) for result in results] == [("a", 2), ("a", 0)]
    assert set(provider.requests[-1].json) == {"model", "messages", "stream", "max_completion_tokens"}


async def test_cap_is_renamed_as_openai_asks():
    message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
    result = await play(error(400, message, "unsupported_parameter"), answer("a"))
    assert result.requests[1].json["max_completion_tokens"] == 100


@pytest.mark.parametrize("protocol", ["chat", "responses", "completions"])
async def test_cap_is_never_dropped(protocol):
    caps = {"max_tokens", "max_completion_tokens", "max_output_tokens"}
    result = await play(refusing(*caps), protocol=protocol)
    assert result.outcome.ending is Ending.FAILED
    assert all(len(caps & set(request.json)) == 1 for request in result.requests)


@pytest.mark.parametrize(
    "message",
    ["Invalid max_tokens value, the valid range is [1, 8192]", "Unsupported: max_tokens is too large"],
)
async def test_complaint_about_the_caps_value_does_not_rename_it(message):
    assert len((await play(error(400, message), answer("a"))).requests) == 1
