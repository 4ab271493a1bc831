"""The hub in this process, where a test can choose the very turn of the event loop that it acts on."""

import asyncio
import gc
import itertools
import json
import threading
import uuid
import weakref

import pytest
from django.db import DataError, OperationalError

from chatsite import database
from chatsite.accounts.identity import Caller
from chatsite.catalog.startup import apply_first_provider
from chatsite.chat import answers, context, opening, planning
from chatsite.chat.models import Turn
from chatsite.chat.planning import NewTurn
from chatsite.chat.refusals import Refusal
from chatsite.config import FirstProvider
from chatsite.ledger.models import Charge, Spend
from chatsite.live import endings, stops
from chatsite.live.hub import Hub
from chatsite.live.outbox import Outbox
from chatsite.live.tabs import Tab
from chatsite.metering import meter
from chatsite.metering.heartbeat import WORKER_ID, sweep
from chatsite.upstream.endpoint import Endpoint
from chatsite.upstream.profiles import PROFILES
from tests.gateway.harness import wait_until
from tests.upstream.conftest import authority, fresh_client, maybe_tls, tls  # noqa: F401
from tests.upstream.fake_provider import DONE, HANG, FakeProvider, answer, delta, error, finish, stream, usage

pytestmark = pytest.mark.django_db(transaction=True)


class RecordingTab(Tab):
    def __init__(self, address=""):
        self.sent = asyncio.Queue()
        super().__init__(Caller("guest", address), "en", self.sent.put, Outbox())


async def hub_on(provider, profile="xark"):
    endpoint = Endpoint(provider.url, "sk-key", PROFILES[profile])
    await database.run(apply_first_provider, FirstProvider(endpoint, "m", 10**10, 10**10, None))
    return Hub()


def send(hub, chat=None, tab=None, text="Hi", **fields):
    if not tab:
        hub.tabs.add(tab := RecordingTab())
    order = NewTurn(chat or uuid.uuid4(), uuid.uuid4(), text, **fields)
    hub.sending.send(tab, order)
    return tab, order.chat


async def next_frame(tab, *kinds):
    while (frame := json.loads((await tab.sent.get())["text"]))["type"] not in kinds:
        pass
    return frame


async def only_turn(chat):
    return await database.run(lambda: Turn.objects.get(chat=chat))


async def only_charge(chat):
    return await database.run(lambda: Charge.objects.get(session=chat))


@pytest.mark.parametrize("closes_too", [False, True], ids=["once", "twice"])
async def test_stop_at_every_turn_leaves_no_socket_and_one_charge(maybe_tls, closes_too):  # noqa: F811
    reply = stream(delta("a"), delta("b"), finish(), usage(), DONE, chunked=False)
    async with FakeProvider(reply, tls=maybe_tls) as provider:
        hub, charges = await hub_on(provider), []
        for turns in itertools.count(-1):
            asked_before = len(provider.requests)
            tab, chat = send(hub)
            (running,) = tab.replies
            if turns >= 0:
                await next_frame(tab, "start")
            for _ in range(turns):
                await asyncio.sleep(0)
            hub.stop(tab, chat)
            if closes_too:
                await asyncio.sleep(0)
                hub.listening.leave(tab, "")
            await running.closed.wait()
            await provider.until(lambda: provider.open_sockets == 0)
            charges.append(charge := await only_charge(chat))
            assert charge.cost > 0 or len(provider.requests) == asked_before
            if charge.status == "complete":
                break
        await hub.sending.drain(0)
    assert {charge.status for charge in charges[:-1]} == {"stopped"}
    assert (charges[0].cost, charges[-1].basis) == (0, "reported")
    assert "estimated" in {charge.basis for charge in charges}
    spent = await database.run(lambda: Spend.objects.get(payer="site").counted)
    assert spent == sum(charge.counted for charge in charges)


@pytest.mark.parametrize("is_stopped", [False, True])
async def test_ended_reply_is_freed_without_the_garbage_collector(is_stopped):
    async with FakeProvider(stream(delta("a"), HANG) if is_stopped else answer("a")) as provider:
        hub, freed = await hub_on(provider), asyncio.Event()
        gc.disable()
        try:
            tab, chat = send(hub)
            await next_frame(tab, "start")
            # A database thread may hold the last reference.
            on_loop = asyncio.get_running_loop().call_soon_threadsafe
            weakref.finalize(hub.replies.find("guest", chat)[0].turn, on_loop, freed.set)
            await next_frame(tab, "delta")
            if is_stopped:
                hub.stop(tab, chat)
            await asyncio.wait_for(freed.wait(), 10)
        finally:
            gc.enable()
    assert (await only_charge(chat)).status == ("stopped" if is_stopped else "complete")


async def test_send_straight_after_a_stop_runs():
    async with FakeProvider(answer("Second")) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        hub.stop(tab, chat)
        send(hub, chat, tab)
        endings = [await next_frame(tab, "end", "error") for _ in range(2)]
    assert [frame.get("status") for frame in endings] == ["stopped", "complete"]


async def test_tab_that_watches_between_a_commit_and_its_start_hears_the_text(monkeypatch):
    has_committed, may_go_on = threading.Event(), threading.Event()

    def open_slowly(plan, open_turn=opening.open_turn):
        charge = open_turn(plan)
        has_committed.set()
        may_go_on.wait(60)
        return charge

    monkeypatch.setattr(opening, "open_turn", open_slowly)
    async with FakeProvider(answer("Heard")) as provider:
        hub = await hub_on(provider)
        sender, chat = send(hub)
        await asyncio.to_thread(has_committed.wait)
        hub.tabs.add(watcher := RecordingTab())
        hub.listening.watch(watcher, chat)
        (reply,) = sender.replies
        await asyncio.to_thread(wait_until, lambda: hub.remote_replies.includes(watcher, reply.id))
        may_go_on.set()
        assert (await asyncio.wait_for(next_frame(watcher, "delta"), 30))["text"] == "Heard"
        await hub.sending.drain(0)


async def test_stop_from_another_tab_reaches_a_reply_that_is_still_opening():
    async with FakeProvider(answer("Unwanted")) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        hub.stop(RecordingTab(), chat)
        assert (await next_frame(tab, "end"))["status"] == "stopped"
        await hub.sending.drain(0)
    assert not provider.requests


async def test_repeated_stop_spares_a_reply_that_began_after_it(monkeypatch):
    def fail(*_):
        raise OperationalError

    async with FakeProvider(stream(delta("a"), HANG)) as provider:
        hub, elsewhere = await hub_on(provider), Hub()
        tab, chat = RecordingTab(), uuid.uuid4()
        with monkeypatch.context() as outage:
            outage.setattr(stops, "store_stop", fail)
            elsewhere.stop(tab, chat)
            await tab.stop_stored.wait()
        assert tab.sent.empty()
        await next_frame(send(hub, chat)[0], "delta")
        await elsewhere.remote_stops.store_again()
        assert (await only_charge(chat)).stop_request == ""
        await hub.sending.drain(0)


async def test_long_queue_of_a_healthy_database_refuses_nobody(monkeypatch):
    async with FakeProvider(answer("a")) as provider:
        hub = await hub_on(provider)
        monkeypatch.setattr(database, "PATIENCE_SECONDS", 0.001)
        tabs = [send(hub)[0] for _ in range(20)]
        assert {(await next_frame(tab, "end", "error")).get("status") for tab in tabs} == {"complete"}


@pytest.mark.parametrize(("limit", "status"), [("stream_silence", "complete"), ("stream_deadline", "failed")])
async def test_slow_stream_outlasts_the_limit_on_silence_but_not_the_deadline(configure, limit, status):
    configure(**{limit: 1})
    async with FakeProvider(stream(*[delta("a"), 0.1] * 12, finish(), usage(), DONE)) as provider:
        tab, _ = send(await hub_on(provider))
        assert (await next_frame(tab, "end"))["status"] == status


async def test_wait_for_a_retry_is_shown_and_can_be_stopped_for_nothing():
    async with FakeProvider(error(429, "Slow down", headers={"Retry-After": "20"})) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        waiting = await next_frame(tab, "waiting")
        hub.stop(tab, chat)
        assert (await next_frame(tab, "end"))["cost"]["label"] == "$0"
    assert (waiting["seconds"], len(provider.requests)) == (20, 1)
    assert "too many requests" in waiting["message"]


async def test_cap_is_lowered_to_the_window_that_the_provider_names():
    too_long = error(400, "This model's maximum context length is 2048 tokens.", "context_length_exceeded")
    async with FakeProvider(too_long, answer("Fits")) as provider:
        tab, _ = send(await hub_on(provider))
        assert (await next_frame(tab, "end"))["status"] == "complete"
    assert [request.json["max_completion_tokens"] for request in provider.requests] == [4096, 1024]


async def test_at_capacity_a_send_is_refused_and_the_running_reply_goes_on(configure):
    configure(max_streams=1)
    async with FakeProvider(stream(delta("a"), HANG)) as provider:
        hub = await hub_on(provider)
        tab, _ = send(hub)
        with pytest.raises(Refusal, match="busy"):
            send(hub)
        assert (await next_frame(tab, "delta"))["text"] == "a"
        await hub.sending.drain(0)


async def test_charge_whose_commit_was_reported_as_failed_is_closed_at_no_cost(monkeypatch):
    def commit_then_fail(*arguments, open_turn=opening.open_turn):
        open_turn(*arguments)
        raise OperationalError("the connection broke after the commit")

    monkeypatch.setattr(opening, "open_turn", commit_then_fail)
    async with FakeProvider(answer("Unused")) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        assert (await next_frame(tab, "error"))["code"] == "unavailable"
        for _ in range(2):
            await hub.meter.checkpoint()
    charge = await only_charge(chat)
    assert (charge.status, charge.cost, charge.counted, provider.requests) == ("failed", 0, 0, [])


async def test_charge_whose_closing_write_cannot_succeed_keeps_its_ceiling(monkeypatch):
    def refuse(*arguments):
        raise DataError("unstorable")

    monkeypatch.setattr(meter, "close_with_text", refuse)
    async with FakeProvider(answer("Paid for")) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        await next_frame(tab, "error")
        for _ in range(2):
            await hub.meter.checkpoint()
    charge = await only_charge(chat)
    assert (charge.status, charge.counted) == ("failed", charge.hold)


async def test_stray_charge_keeps_what_its_checkpoint_recorded(monkeypatch):
    monkeypatch.setattr(meter, "close_with_text", lambda *_: 1 / 0)
    async with FakeProvider(stream(delta("Paid for so far"), HANG)) as provider:
        hub = await hub_on(provider, "genmux")
        tab, chat = send(hub)
        await next_frame(tab, "delta")
        await hub.meter.checkpoint()
        hub.stop(tab, chat)
        await next_frame(tab, "error")
        for _ in range(2):
            await hub.meter.checkpoint()
    charge, turn = await only_charge(chat), await only_turn(chat)
    assert (charge.generation_id, charge.lookup, charge.delivered_tokens) == ("gen-1", "pending", 3)
    assert (turn.status, turn.answer) == ("failed", "Paid for so far")


@pytest.mark.parametrize("broken", [(endings, "end_frame"), (answers, "store_finished")])
async def test_reported_cost_is_kept_when_its_frame_or_text_fails(monkeypatch, broken):
    monkeypatch.setattr(*broken, lambda *_: 1 / 0)
    async with FakeProvider(answer("Paid for")) as provider:
        tab, chat = send(await hub_on(provider))
        await next_frame(tab, "end")
    charge = await only_charge(chat)
    assert (charge.basis, charge.cost, (await only_turn(chat)).status) == ("reported", 1_979_900, "complete")


async def test_reply_whose_charge_was_swept_stops_and_records_its_own_result():
    async with FakeProvider(stream(delta("a"), HANG)) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        await next_frame(tab, "delta")
        await database.run(sweep, WORKER_ID)
        await hub.meter.checkpoint()
        assert (await next_frame(tab, "end"))["cause"] == "crash"
        await provider.until(lambda: provider.open_sockets == 0)
    assert (await only_turn(chat)).answer == "a"


async def test_siblings_run_at_once_and_stop_by_id(monkeypatch):
    monkeypatch.setattr(planning, "_check_not_busy", lambda _: None)
    async with FakeProvider(stream(delta("a"), HANG)) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        ids = [(await next_frame(tab, "delta"))["id"]]
        for _ in range(2):
            send(hub, chat, tab, redo=uuid.UUID(ids[0]))
            ids.append((await next_frame(tab, "delta"))["id"])
        hub.stop(tab, chat, uuid.UUID(ids[1]))
        assert (await next_frame(tab, "end"))["id"] == ids[1]
        await provider.until(lambda: provider.open_sockets == 2)
        hub.stop(tab, chat)
        assert {(await next_frame(tab, "end"))["id"] for _ in range(2)} == {ids[0], ids[2]}
    stored = await database.run(list, Turn.objects.values_list("parent", "status", "charge__status"))
    assert stored == [(None, "stopped", "stopped")] * 3


async def test_a_chat_that_is_slow_to_load_holds_up_nobody_elses_send(monkeypatch):
    is_loading, may_go_on = threading.Event(), threading.Event()

    def load_slowly(chat, load=context.exchanges_of):
        is_loading.set()
        may_go_on.wait(60)
        return load(chat)

    monkeypatch.setattr(context, "exchanges_of", load_slowly)
    async with FakeProvider(answer("a")) as provider:
        hub = await hub_on(provider)
        slow, chat = send(hub)
        await next_frame(slow, "end")
        send(hub, chat, slow)
        await asyncio.to_thread(is_loading.wait)
        assert (await next_frame(send(hub)[0], "end"))["status"] == "complete"
        may_go_on.set()
        assert (await next_frame(slow, "end"))["status"] == "complete"


async def test_checkpoint_stores_the_text_and_generation_id_so_far():
    async with FakeProvider(stream(delta("So far"), HANG)) as provider:
        hub = await hub_on(provider)
        tab, chat = send(hub)
        await next_frame(tab, "delta")
        await hub.meter.checkpoint()
        turn = await database.run(lambda: Turn.objects.select_related("charge").get(chat=chat))
        await hub.sending.drain(0)
    assert (turn.answer, turn.charge.generation_id, turn.charge.status) == ("So far", "gen-1", "streaming")
