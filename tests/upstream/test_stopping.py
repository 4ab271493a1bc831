"""Cancelling a call closes its socket, whenever the cancel lands."""

import asyncio
import contextlib
import gc
import itertools
import socket

import psutil
import pytest

from chatsite.upstream.client import close_client
from chatsite.upstream.events import Cause, Ending
from tests.upstream.calling import call_at, play, prepare
from tests.upstream.fake_provider import (
    DONE,
    DROP,
    HANG,
    FakeProvider,
    answer,
    delta,
    error,
    finish,
    stream,
    usage,
)


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    """Runs a coroutine on that kind of loop, failing on any error that the loop would only log."""
    factory = pytest.importorskip("uvloop").new_event_loop if request.param == "uvloop" else None

    def run(coroutine):
        logged = []
        with asyncio.Runner(loop_factory=factory) as runner:
            runner.get_loop().set_exception_handler(lambda _, context: logged.append(context))
            gc.collect()
            gc.disable()  # The collector must not be what closes a socket.
            try:
                runner.run(coroutine)
            finally:
                gc.enable()
                runner.run(close_client())
            gc.collect()
        assert not logged

    return run


def sockets_to(port):
    """This process's open descriptors that are connected to the port."""
    return [
        each for each in psutil.Process().net_connections("tcp4") if each.raddr and each.raddr.port == port
    ]


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def cancel(task, again_after=None):
    task.cancel()
    if again_after is not None:
        await turns(again_after)
        task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def start_and_cancel(url, after_turns, again_after):
    call, result = prepare(url)
    task = asyncio.create_task(call())
    await turns(after_turns)
    seen = len(result.events)
    await cancel(task, again_after)
    assert len(result.events) == seen
    return task, result


@pytest.mark.parametrize("again_after", [None, 0, 1, 2])
@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused"])
def test_cancel_at_every_turn_closes_the_socket(run, maybe_tls, reused, again_after):
    async def sweep(provider):
        billed = set()
        for turn in itertools.count():
            if reused:
                provider.replies = [answer("warm")]
                await call_at(provider.url)
                await turns(10)
            provider.replies, provider.requests = [stream(delta("a"), delta("b"), delta("c"), HANG)], []
            task, result = await start_and_cancel(provider.url, turn, again_after)
            assert task.cancelled()
            assert result.outcome.ending is None
            if reused and not result.outcome.may_be_billed:
                await close_client()
            if maybe_tls and not result.outcome.may_be_billed:
                # Cancelled as its handshake ends, a socket that carried no request is closed politely.
                async with asyncio.timeout(20):
                    while sockets_to(provider.port):
                        await turns(1)
            assert not sockets_to(provider.port), turn
            await turns(5)
            await provider.until(lambda: provider.open_sockets == 0)
            assert result.outcome.may_be_billed == bool(provider.requests), turn
            billed.add(result.outcome.may_be_billed)
            if result.answer == "abc":
                break
        return billed

    async def scenario():
        async with FakeProvider(tls=maybe_tls) as provider:
            assert await sweep(provider) == {False, True}

    run(scenario())


@pytest.mark.parametrize("again_after", [None, 1])
def test_cancel_racing_the_last_frame_leaves_a_true_outcome_and_a_working_client(run, maybe_tls, again_after):
    async def scenario():
        async with FakeProvider(answer("a", "b"), tls=maybe_tls) as provider:
            for turn in itertools.count():
                task, result = await start_and_cancel(provider.url, turn, again_after)
                if result.outcome.ending:
                    assert (result.answer, result.outcome.usage_is_final) == ("ab", True)
                assert (await call_at(provider.url)).answer == "ab"
                await close_client()
                await provider.until(lambda: provider.open_sockets == 0)
                if not task.cancelled():
                    return

    run(scenario())


def test_cancel_in_a_stalled_tls_handshake_closes_the_socket_and_costs_nothing(run, tls):
    async def scenario():
        loop = asyncio.get_running_loop()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            call, result = prepare(f"https://127.0.0.1:{listener.getsockname()[1]}")
            task = asyncio.create_task(call())
            with (await loop.sock_accept(listener))[0] as peer:
                assert await loop.sock_recv(peer, 65536)
                await cancel(task)
                assert not sockets_to(listener.getsockname()[1])
        assert not result.outcome.may_be_billed

    run(scenario())


@pytest.mark.parametrize("reply", [stream(before_headers=(HANG,)), stream(delta("a"), HANG)])
def test_cancel_does_not_wait_for_a_peer_that_has_stopped_reading(run, maybe_tls, reply):
    async def scenario():
        async with FakeProvider(reply, tls=maybe_tls) as provider:
            call, result = prepare(provider.url, pause=lambda: 60)
            task = asyncio.create_task(call())
            await provider.until(lambda: provider.requests)
            provider.stop_reading()
            await turns(20)
            await cancel(task)
            assert not sockets_to(provider.port)
        assert result.outcome.may_be_billed

    run(scenario())


async def test_cancel_during_the_wait_for_a_retry_sends_nothing_more():
    async with FakeProvider(error(429, "Slow down", headers={"Retry-After": "30"})) as provider:
        call, result = prepare(provider.url)
        task = asyncio.create_task(call())
        while not result.waits:
            await turns(1)
        await cancel(task)
    assert (len(provider.requests), result.outcome.may_be_billed) == (1, False)


@pytest.mark.parametrize("reply", [stream(before_headers=(HANG,)), stream(delta("a"), HANG)])
async def test_deadline_ends_the_call_and_closes_the_socket(reply):
    async with FakeProvider(reply) as provider:
        result = await call_at(provider.url, deadline=0.5)
        assert not sockets_to(provider.port)
    assert (result.outcome.ending, result.cause) == (Ending.FAILED, Cause.TIMEOUT)
    assert result.outcome.may_be_billed


@pytest.mark.parametrize("reply", [stream(before_headers=(HANG,)), stream(delta("a"), HANG)])
async def test_silence_ends_the_call(reply):
    result = await play(reply, silence=0.2)
    assert (result.cause, result.outcome.failure.detail) == (
        Cause.TIMEOUT,
        "The provider sent nothing for 0.2 s.",
    )


async def test_a_slow_stream_outlasts_the_limit_on_silence():
    steps = [step for _ in range(15) for step in (delta("a"), 0.1)]
    result = await play(stream(*steps, finish(), DONE), silence=1)
    assert (result.answer, result.outcome.ending) == ("a" * 15, Ending.COMPLETE)


async def test_terminator_ends_the_call_although_the_provider_keeps_the_body_open():
    async with FakeProvider(stream(delta("a"), finish(), DONE, delta("late"), HANG)) as provider:
        result = await call_at(provider.url)
        assert (result.outcome.ending, result.answer) == (Ending.COMPLETE, "a")
        await provider.until(lambda: provider.open_sockets == 0)


def test_connections_are_reused_and_carry_no_cookie(run, maybe_tls):
    async def scenario():
        reply = stream(delta("a"), finish(), DONE, headers={"Set-Cookie": "seen=1"})
        async with FakeProvider(reply, tls=maybe_tls) as provider:
            for _ in range(5):
                assert (await call_at(provider.url, pause=lambda: 0.01)).answer == "a"
                await turns(10)
        assert provider.connections == 1
        assert not any("cookie" in request.headers for request in provider.requests)

    run(scenario())


async def test_connection_to_llama_cpp_is_not_kept():
    async with FakeProvider(stream(delta("a"), finish(), DONE, headers={"Server": "llama.cpp"})) as provider:
        for _ in range(2):
            assert (await call_at(provider.url)).outcome.ending is Ending.COMPLETE
            await turns(10)
    assert provider.connections == 2


async def test_a_finished_call_never_closes_the_connection_under_the_next_one():
    slow = stream(delta("b"), 0.4, finish(), DONE)
    async with FakeProvider(answer("a"), slow) as provider:
        await call_at(provider.url)
        await turns(10)
        assert (await call_at(provider.url)).outcome.ending is Ending.COMPLETE
    assert provider.connections == 1


async def test_there_is_no_limit_on_simultaneous_streams():
    all_connected = asyncio.Event()
    async with FakeProvider(stream(delta("a"), all_connected, finish(), DONE)) as provider:
        calls = asyncio.gather(*(call_at(provider.url) for _ in range(150)))
        await provider.until(lambda: len(provider.requests) == 150)
        all_connected.set()
        assert {result.outcome.ending for result in await calls} == {Ending.COMPLETE}


@pytest.mark.parametrize("chunked", [True, False])
@pytest.mark.parametrize(("last", "ending"), [(DONE, Ending.COMPLETE), (b"", Ending.FAILED)])
def test_pausing_batches_frames_and_loses_none_to_a_close(run, maybe_tls, chunked, last, ending):
    words = [f"{number} " for number in range(100)]
    reply = stream(*map(delta, words), finish(), usage(), last, DROP, chunked=chunked)

    async def scenario():
        result = await play(reply, tls=maybe_tls, pause=lambda: 0.1)
        assert (result.answer, result.outcome.ending) == ("".join(words), ending)
        assert result.outcome.usage_is_final
        assert len(result.events) < 30

    run(scenario())


async def test_there_is_no_pause_before_the_first_text():
    reply = stream(b": ping\n\n", 0.01, delta(""), 0.01, delta("a") + finish() + DONE)
    assert (await play(reply, pause=lambda: 1000, deadline=20)).outcome.ending is Ending.COMPLETE


async def test_a_listener_that_raises_fails_the_call_and_closes_the_socket(caplog):
    async with FakeProvider(stream(0.01, delta("a"), HANG)) as provider:
        result = await call_at(provider.url, pause=lambda: 1 / 0)
        assert not sockets_to(provider.port)
    assert result.outcome.ending is Ending.FAILED
    assert "ZeroDivisionError" in caplog.text
