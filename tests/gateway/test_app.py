import socket
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatsite.gateway.account import CALLS_KEPT, CallRecord, CreditAccount
from chatsite.gateway.app import LARGEST_REQUEST
from chatsite.gateway.dialects import XARK
from tests.gateway.calling import CHAT, COMPLETIONS, RESPONSES, body, post

FIELDS = ["model", "stream", "stream_options", "n", "max_tokens", "max_output_tokens", "stop", "temperature"]
FIELDS += ["messages", "input", "prompt", "echo", "instructions"]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.sampled_from(["", "user", "x"]),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["role", "content", "text", "type"]), inner)
    ),
    max_leaves=6,
)


def test_the_model_list_has_prices_unless_they_are_hidden(xark):
    model = xark.models()["scripted"]
    assert (model["name"], model["status"]["state"]) == ("Scripted (not a real model)", "ready")
    per_million = [Decimal(model["pricing"][name]) * 10**6 for name in ("prompt", "completion")]
    assert per_million == [Decimal("0.82"), Decimal("2.55")]
    xark.configure(hide_prices=True)
    assert "pricing" not in xark.models()["scripted"]


def test_a_field_of_any_shape_is_answered_or_refused_by_name(shared_gateway):
    shared_gateway.reset()

    @settings(derandomize=True, deadline=None, max_examples=400, database=None)
    @given(st.sampled_from([CHAT, RESPONSES, COMPLETIONS]), st.sampled_from(FIELDS), JSON)
    def check(path, field, value):
        response = post(shared_gateway, "/count 2", path, **{field: value})
        if not response.is_success:
            assert response.status_code in (400, 404)
            assert response.json()["error"]["param"] == field

    check()


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'"\xff"', b"[" * 100_000], ids=range(5))
def test_a_body_that_is_not_a_json_object_is_refused(xark, content):
    assert xark.http.post(CHAT, content=content).json()["error"]["code"] == "invalid_json"


def test_an_oversized_request_or_prompt_is_refused(xark):
    assert post(xark, "x" * LARGEST_REQUEST).status_code == 413
    assert post(xark, "你" * 140_000).json()["error"]["code"] == "context_length_exceeded"
    assert xark.calls() == []


def test_a_key_is_checked_only_when_one_is_set(xark):
    xark.configure(api_key="right")
    for key, status in [("wrong", 401), ("right", 200)]:
        assert xark.http.get("/v1/models", headers={"Authorization": f"Bearer {key}"}).status_code == status


def test_web_pages_are_refused(xark):
    assert xark.http.post(CHAT, json=body("Hi"), headers={"Origin": "http://localhost:1"}).status_code == 403


def test_an_http_1_0_proxy_is_answered(xark):
    with socket.create_connection((xark.http.base_url.host, xark.http.base_url.port)) as connection:
        connection.sendall(b"GET /v1/models HTTP/1.0\r\n\r\n")
        assert connection.recv(15) == b"HTTP/1.0 200 OK"


@pytest.mark.parametrize(
    "change",
    [{"paec": 1}, {"stall": -1}, {"tokens": "9"}, {"fault": "boom"}, {"balance": 0.1}, {"page_size": 0}],
)
def test_a_bad_setting_is_named_and_changes_nothing(xark, change):
    response = xark.http.patch("/control/settings", json={"pace": 5, **change})
    assert [response.json()["error"]["param"]] == list(change)
    assert xark.http.get("/control/settings").json()["pace"] == 0


def test_the_bill_and_the_request_log_show_what_was_sent(xark):
    response = post(xark, "Hi", max_tokens=3)
    assert xark.calls()[0]["request_bytes"] == len(response.request.content)
    assert xark.requests()[-1] == body("Hi", max_tokens=3)


def test_old_calls_are_forgotten_but_stay_in_the_totals():
    account = CreditAccount(XARK)
    for number in range(CALLS_KEPT + 5):
        account.open(CallRecord(str(number), "scripted", "chat", request_bytes=1, cap=None, prompt_tokens=1))
    assert (len(account.calls()), account.find("4"), account.calls()[0].id) == (CALLS_KEPT, None, "5")
    assert [call.id for call in account.calls(start=100, limit=2)] == ["100", "101"]
    assert account.total_cost == 82 * (CALLS_KEPT + 5)
