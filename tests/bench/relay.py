"""The relay against the textbook's. Each function yields rows of (what, ours, the textbook's)."""

import asyncio
import random
import time

import httpx

from tests.bench import load
from tests.bench.client import Client
from tests.bench.load import percentile
from tests.bench.provider import Provider
from tests.bench.servers import chatsite, textbook


def milliseconds(seconds):
    return f"{seconds * 1e3:.1f} ms"


def microseconds(seconds):
    return f"{seconds * 1e6:.0f} µs"


async def run_load(start_server, streams, *, settings=None, **provider_options):
    async with Provider(**provider_options) as provider, start_server(provider, **settings or {}) as server:
        result = await load.measure(provider, server, streams)
    print(f"  {start_server.__name__}, {result}", flush=True)
    return result


async def most_streams_held(start_server, first, step):
    """Climbs or descends from `first` in steps, to the last load that is held."""
    result = await run_load(start_server, first)
    if result.is_held:
        while (higher := await run_load(start_server, result.streams + step)).is_held:
            result = higher
    while not result.is_held and result.streams > step:
        result = await run_load(start_server, result.streams - step)
    return result


async def capacity():
    theirs, ours = await most_streams_held(textbook, 175, 25), await most_streams_held(chatsite, 1000, 125)
    yield (
        "Streams held, p99 delay within 250 ms",
        f"{ours.streams} ({ours.streams / theirs.streams:.1f}x)",
        theirs.streams,
    )
    yield "p99 delay at that load", milliseconds(ours.delay_p99), milliseconds(theirs.delay_p99)
    yield "CPU per token at that load", microseconds(ours.cpu_per_token), microseconds(theirs.cpu_per_token)
    yield "Memory at that load", f"{ours.resident_mib:.0f} MiB", f"{theirs.resident_mib:.0f} MiB"


async def light_load():
    both = [await run_load(server, 50) for server in (chatsite, textbook)]
    yield "CPU per token, 50 streams", *(microseconds(each.cpu_per_token) for each in both)
    yield "p99 delay, 50 streams", *(milliseconds(each.delay_p99) for each in both)
    both = [await run_load(server, 20) for server in (chatsite, textbook)]
    yield "Send to first token, 20 streams, median", *(milliseconds(each.first_token_p50) for each in both)
    yield "p99 delay, 20 streams", *(milliseconds(each.delay_p99) for each in both)


async def fixed_cost():
    costs = []
    for start_server in (chatsite, textbook):
        async with Provider(rate=0) as provider, start_server(provider) as server:
            client = await Client.connect(provider, server.port)
            await ask_in_turn(client, 20)
            before = server.cpu_seconds()
            await ask_in_turn(client, 250)
            costs.append((server.cpu_seconds() - before) / 250)
    yield "Fixed CPU per message", *map(milliseconds, costs)


async def ask_in_turn(client, count, chat=None):
    """One-token replies. The socket is changed now and then, to stay under its frame rate."""
    for number in range(count):
        if number % 200 == 199:
            client = await Client.connect(client.provider, client.port, client.cookie)
        exchange = client.send(1, chat)
        await client.ended
        assert exchange.status == "complete", exchange.status


async def stop():
    yield (
        "Stop to upstream close, p99",
        *[milliseconds(await _stop_p99(each, 1)) for each in (chatsite, textbook)],
    )
    yield "The same beside 750 streams", milliseconds(await _stop_p99(chatsite, 750)), ""


async def _stop_p99(start_server, streams):
    generator, stopped = random.Random(1), []

    async def send_and_stop(client):
        for _ in range(40):
            stopped.append(client.send(500))
            await client.first_delta
            await asyncio.sleep(generator.uniform(0.05, 0.3))
            client.stop()
            await client.ended

    async with (
        Provider() as provider,
        start_server(provider) as server,
        load.steady_load(provider, server, streams),
    ):
        await asyncio.gather(*map(send_and_stop, await load.connect_many(provider, server, 5)))
        await asyncio.sleep(0.5)
    return percentile([each.upstream_closed_at - each.stopped_at for each in stopped], 0.99)


async def footprint():
    async with Provider() as provider, httpx.AsyncClient(trust_env=False) as http:
        async with chatsite(provider) as server:
            starts = []
            for _ in range(5):
                await asyncio.to_thread(server.site.stop)
                began = time.perf_counter()
                await asyncio.to_thread(server.site.start)
                (await http.get(server.site.url, timeout=30)).raise_for_status()
                starts.append(time.perf_counter() - began)
        yield "Start to first page, median of 5", f"{percentile(starts, 0.5):.2f} s", ""
        memory = []
        for start_server in (chatsite, textbook):
            async with start_server(provider) as server:
                await ask_in_turn(await Client.connect(provider, server.port), 1)
                if server.site:
                    await http.get(server.site.url)
                memory.append(f"{server.resident_mib():.0f} MiB")
        yield "Idle memory, after a page and a reply", *memory
