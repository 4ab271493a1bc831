"""Chatting through a real server and a real provider socket."""

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from chatsite.chat import limits
from chatsite.money import parse_amount
from tests.support.site import new_id, provider_settings


def roles_and_texts(gateway):
    return [(message["role"], message["content"]) for message in gateway.requests()[-1]["messages"]]


def test_reply_streams_and_costs_what_the_provider_billed(site, gateway):
    with site.connect() as tab:
        end = tab.ask("/say 你好🌍 there")
    (call,), (charge,) = gateway.calls(), site.charges(end["chat"])
    assert tab.text() == site.turn(charge)["answer"] == "你好🌍 there"
    assert (end["status"], end["cost"]["basis"]) == ("complete", "reported")
    assert charge["cost"] == charge["counted"] == parse_amount(call["cost_usd"])
    assert (charge["input_tokens"], charge["output_tokens"]) == (
        call["prompt_tokens"],
        call["completion_tokens"],
    )
    assert end["total"] == end["cost"]["label"]
    request = gateway.requests()[-1]
    assert (request["max_completion_tokens"], request["stream_options"]) == (4096, {"include_usage": True})


def test_earlier_turns_go_along_without_their_reasoning(site, gateway):
    with site.connect() as tab:
        chat = tab.ask("/think 5 /say One", system="Be brief.")["chat"]
        assert tab.text("reasoning")
        tab.ask("Two", chat)
    assert roles_and_texts(gateway) == [
        ("system", "Be brief."),
        ("user", "/think 5 /say One"),
        ("assistant", "One"),
        ("user", "Two"),
    ]


def test_counted_context_tightens_the_next_hold(site):
    with site.connect() as tab:
        chat = tab.ask("word " * 2000 + "/say Yes")["chat"]
        tab.ask("More", chat)
        tab.ask("More", chat, system="A new system prompt was never counted.")
    first, second, third = site.charges(chat)
    assert (
        second["input_tokens"] <= second["input_bound"] < 10_000 < first["input_bound"] < third["input_bound"]
    )


def test_strict_provider_accepts_the_turn_after_an_empty_one(site, gateway):
    gateway.configure(strict_turns=True, stall=20)
    with site.connect() as tab:
        chat = tab.send("First")
        gateway.wait_for_call()
        gateway.configure(stall=0)
        tab.write(type="stop", chat=chat)
        tab.send("Second", chat)
        assert [tab.until("end")["status"], tab.until("end")["status"]] == ["stopped", "complete"]
    assert roles_and_texts(gateway) == [("user", "Second")]


def test_message_that_the_provider_found_too_long_does_not_fail_the_next(site, gateway):
    gateway.configure(context_length=200)
    with site.connect() as tab:
        refused = tab.ask("long " * 300)
        assert (refused["cause"], tab.ask("hi", refused["chat"])["status"]) == (
            "context_too_long",
            "complete",
        )
        assert roles_and_texts(gateway) == [("user", "hi")]
        gateway.configure(context_length=2000)
        assert tab.ask("", refused["chat"], redo=refused["id"])["status"] == "complete"


def test_context_that_the_provider_finds_too_long_is_trimmed_under_the_same_charge(new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_MAX_OUTPUT_TOKENS=50)
    with site.connect() as tab:
        chat = tab.ask("old " * 300 + "/say A")["chat"]
        tab.ask("/say B", chat)
        gateway.configure(context_length=200)
        end = tab.ask("/say C", chat)
    assert (end["status"], end["trimmed"], len(site.charges(chat))) == ("complete", 1, 3)
    assert roles_and_texts(gateway) == [("user", "/say B"), ("assistant", "B"), ("user", "/say C")]


def test_edit_and_regenerate_branch_and_every_branch_counts(site, gateway):
    with site.connect() as tab:
        chat = tab.ask("/say A")["chat"]
        second = tab.ask("/say B", chat)["id"]
        tab.ask("", chat, redo=second)
        assert roles_and_texts(gateway)[1:] == [("assistant", "A"), ("user", "/say B")]
        tab.ask("/say C", chat, redo=second)
        tab.ask("Next", chat)
        assert [text for _, text in roles_and_texts(gateway)[1:]] == ["A", "/say C", "C", "Next"]
        tab.ask("Back", chat, after=second)
        assert [text for _, text in roles_and_texts(gateway)[1:]] == ["A", "/say B", "B", "Back"]
    assert sum(charge["cost"] for charge in site.charges(chat)) == sum(
        parse_amount(call["cost_usd"]) for call in gateway.calls()
    )


def test_continue_extends_a_truncated_reply(site, gateway):
    with site.connect() as tab:
        first = tab.ask("/count 50", max_tokens=3)
        begun = tab.text()
        assert first["status"] == "truncated"
        tab.ask("", first["chat"], **{"continue": first["id"]})
    assert roles_and_texts(gateway)[:2] == [("user", "/count 50"), ("assistant", begun)]
    assert site.turn(site.charges(first["chat"])[1])["answer"] == begun + tab.text()


def test_visitor_cannot_raise_the_operators_cap(site, gateway):
    with site.connect() as tab:
        tab.ask("Hi", max_tokens=1_000_000)
    assert gateway.calls()[0]["cap"] == 4096


@pytest.mark.parametrize("fault", ["cut", "end", "done", "error", "credit"])
def test_broken_stream_fails_with_its_text_and_a_ceiling(site, gateway, fault):
    with site.connect() as tab:
        end = tab.ask(f"/count 20 /fault {fault} 3")
    charge, (call,) = site.closed_charge(end["chat"]), gateway.wait_until_idle()
    assert (end["status"], tab.text(), site.turn(charge)["answer"]) == ("failed", "1 2 3 ", "1 2 3 ")
    assert end["notice"]
    assert charge["counted"] >= parse_amount(call["cost_usd"])


@pytest.mark.parametrize(("fault", "words"), [("401", "API key"), ("credit", "out of credit")])
def test_refused_request_costs_exactly_nothing(site, fault, words):
    with site.connect() as tab:
        end = tab.ask(f"/fault {fault}")
    charge = site.closed_charge(end["chat"])
    assert (end["status"], charge["cost"], charge["counted"], charge["ceiling"]) == ("failed", 0, 0, None)
    assert words in end["notice"]


def test_repeated_id_is_paid_once(site, gateway):
    chat, id = new_id(), new_id()
    with site.connect() as tab:
        for _ in range(3):
            tab.send("/count 10 /pace 100", chat, id=id)
        assert tab.until("end")["status"] == "complete"
        assert tab.text() == "1 2 3 4 5 6 7 8 9 10 "
        assert tab.ask("/count 10 /pace 100", chat, id=id)["status"] == "complete"
        assert tab.ask("Elsewhere", id=id)["code"] == "id_in_use"
    assert len(gateway.calls()) == len(site.charges(chat)) == 1


def test_nul_and_half_an_emoji_are_cleaned(site):
    with site.connect() as tab:
        assert tab.ask("/say a\0b\ud83d")["status"] == "complete"
        assert tab.text() == "ab\ufffd"


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"\x00\x01", "binary_frame"),
        ("{nope", "bad_frame"),
        ("[1]", "bad_frame"),
        pytest.param("[" * 100_000, "bad_frame", id="deep"),
        pytest.param("x" * 2_000_000, "frame_too_large", id="large"),
        ('{"type": ["send"]}', "unknown_type"),
        ('{"type": "send", "chat": 7}', "bad_frame"),
        ('{"type": "stop"}', "bad_frame"),
    ],
)
def test_bad_frame_is_named_and_the_socket_stays_up(site, frame, code):
    with site.connect() as tab:
        tab.socket.send(frame)
        assert tab.until("error")["code"] == code
        assert tab.ask("Hello")["status"] == "complete"


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"text": " \n"}, "empty_message"),
        ({"text": 5}, "bad_frame"),
        ({"text": "x" * (limits.MESSAGE_CHARACTERS + 1)}, "too_long"),
        ({"text": "Hi", "model": 999}, "no_model"),
        ({"text": "Hi", "max_tokens": -1}, "bad_frame"),
        ({"text": "", "redo": new_id()}, "no_such_turn"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused_send_names_its_id_and_stores_nothing(site, gateway, fields, code):
    id = new_id()
    with site.connect() as tab:
        error = tab.ask(**fields, id=id)
    assert (error["code"], error["id"]) == (code, id)
    assert not gateway.calls()
    assert not site.charges(error["chat"])


def test_someone_elses_chat_cannot_be_sent_to_watched_or_stopped(site):
    with site.connect() as owner, site.connect() as stranger:
        chat = owner.send("/count 4000 /pace 50")
        id = owner.until("start")["id"]
        for kind in ("send", "watch", "stop"):
            stranger.write(type=kind, chat=chat, id=id, text="Hi")
            assert stranger.until("error")["code"] == "not_your_chat"
        assert [frame["type"] for frame in stranger.frames] == ["error"] * 3
        assert site.charges(chat)[0]["status"] == "streaming"


@pytest.mark.parametrize("origin", ["https://elsewhere.example", "http://127.0.0.1:1", "null"])
def test_foreign_origin_is_refused(site, origin):
    with pytest.raises(InvalidStatus, match="403"):
        site.connect(origin=origin)
    site.wait_for_log(f"Origin is '{origin}'")


def test_socket_without_a_cookie_is_told_why(site):
    with site.connect(cookie="other=1") as tab:
        assert tab.until("error")["code"] == "no_cookie"


def test_flood_of_frames_closes_the_socket(site):
    with site.connect() as tab:
        with pytest.raises(ConnectionClosed) as closed:
            for _ in range(100 * limits.FRAME_BURST):
                tab.write(type="ping")
            tab.until("never")
        assert closed.value.rcvd.code == 4429
