"""What is told and stored of a reply that is more than plain text."""

import asyncio
import json

import pytest

from chatsite import database
from chatsite.chat.models import Turn
from tests.live.test_hub import RecordingTab, hub_on, next_frame, only_turn, send
from tests.upstream.conftest import fresh_client  # noqa: F401
from tests.upstream.fake_provider import DONE, HANG, FakeProvider, answer, chunk, delta, finish, stream

pytestmark = pytest.mark.django_db(transaction=True)


async def frames_until_end(tab):
    frames = []
    while not frames or frames[-1]["type"] != "end":
        frames.append(json.loads((await tab.sent.get())["text"]))
    return frames


def texts(frames):
    return [(frame["type"], frame["text"]) for frame in frames if "text" in frame]


async def test_any_ending_but_a_plain_one_with_text_is_explained():
    endings = [
        ("Half", "stop", ""),
        ("Half", "BLOCKLIST", "The provider's content filter ended this reply."),
        ("Half", "OTHER", "The provider ended this reply with the reason “OTHER”. It may be incomplete."),
        ("Half", 9, "The provider ended this reply for an unknown reason. It may be incomplete."),
        ("", "tool_calls", "The model stopped to use a tool, and this site has none."),
        (" \n", "stop", "The model finished without writing an answer."),
        ("<think>Hm</think>", "stop", "The model finished without writing an answer."),
    ]
    async with FakeProvider(
        *(stream(delta(text), finish(why), DONE) for text, why, _ in endings)
    ) as provider:
        hub = await hub_on(provider)
        for *_, notice in endings:
            assert (await next_frame(send(hub)[0], "end"))["notice"] == notice
        await hub.sending.drain(0)


async def test_retracted_thoughts_reach_no_late_tab_as_answer_and_no_later_context():
    tag, end = asyncio.Event(), asyncio.Event()
    reply = stream(delta("Hm."), tag, delta("</think>Yes"), end, finish(), DONE)
    async with FakeProvider(reply, answer("a")) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        assert (await next_frame(tab, "delta"))["text"] == "Hm."
        tag.set()
        assert (await next_frame(tab, "retract"))["text"] == ""
        hub.tabs.add(late := RecordingTab())
        hub.replies.find("guest", chat)[0].admit(late)
        end.set()
        for each in (tab, late):
            assert texts(await frames_until_end(each)) == [("reasoning", "Hm."), ("delta", "Yes")]
        turn = await only_turn(chat)
        assert (turn.reasoning, turn.answer) == ("Hm.", "Yes")
        await next_frame(send(hub, chat)[0], "end")
        assert [each["content"] for each in provider.requests[-1].json["messages"]] == ["Hi", "Yes", "Hi"]
        await hub.sending.drain(0)


async def test_sources_outlast_a_stop_and_a_continuation():
    sources = [{"number": 1, "url": "https://a.example/", "title": ""}]
    cited = chunk({"content": "See [1]"}, citations=["https://a.example/"])
    async with FakeProvider(stream(cited, HANG), answer(" too")) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        await next_frame(tab, "delta")
        hub.stop(tab, chat)
        assert (await next_frame(tab, "end"))["sources"] == sources
        await next_frame(send(hub, chat, extend=(await only_turn(chat)).key)[0], "end")
        assert await database.run(lambda: [turn.sources for turn in Turn.objects.all()]) == [sources] * 2
        await hub.sending.drain(0)
