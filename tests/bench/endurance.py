"""Whether the server stays the same size, and stays smooth while it does other work."""

import asyncio
import random
import re
import time

import httpx

from tests.bench import load
from tests.bench.client import Client
from tests.bench.provider import Provider
from tests.bench.relay import milliseconds
from tests.bench.servers import chatsite

SOAK_SECONDS = 600
PASSWORD = "a long bench password"


async def soak():
    async with Provider() as provider, chatsite(provider, CHATSITE_METRICS_TOKEN=PASSWORD) as server:
        _, counts = await _churn(provider, server, 20), await _resting_counts(server)
        memory, replies = [], 0
        for _ in range(4):
            replies += await _churn(provider, server, SOAK_SECONDS / 4)
            memory.append(f"{server.resident_mib():.0f}")
        after = await _resting_counts(server)
        (left,) = server.site.sql("SELECT COUNT(*) AS open FROM ledger_charge WHERE status = 'streaming'")
    yield f"Soak of {replies:,} replies: memory after each quarter", f"{', '.join(memory)} MiB"
    yield "Tasks and sockets at rest, before and after", f"{counts} and {after}; {left['open']} charges open"


async def _churn(provider, server, seconds, people=100):
    ends_at = time.perf_counter() + seconds
    return sum(
        await asyncio.gather(*(_person(provider, server, random.Random(n), ends_at) for n in range(people)))
    )


async def _person(provider, server, generator, ends_at):
    client, replies = await Client.connect(provider, server.port), 0
    while time.perf_counter() < ends_at:
        exchange = client.send(generator.randint(20, 200), client.chat if generator.random() < 0.7 else None)
        await client.first_delta
        await asyncio.sleep(generator.random())
        replies += 1
        match generator.choice(["read", "stop", "drop", "close"]):
            case "stop":
                client.stop()
            case "drop":
                chat = client.chat
                client.transport.abort()
                client = await Client.connect(provider, server.port, client.cookie)
                client.expect(exchange)
                client.write(type="watch", chat=chat)
            case "close":
                client.close()
                client = await Client.connect(provider, server.port, client.cookie)
                continue
        await client.ended
    client.close()
    return replies


async def _resting_counts(server):
    """Once idle upstream connections have had the time to expire."""
    await asyncio.sleep(105)
    async with httpx.AsyncClient(trust_env=False, headers={"Authorization": f"Bearer {PASSWORD}"}) as http:
        metrics = (await http.get(f"{server.site.url}/metrics")).text
    tasks = re.search(r"^chatsite_tasks\S* (\d+)", metrics, re.MULTILINE)[1]
    return f"{tasks} tasks, {len(server.process.net_connections())} sockets"


async def interference():
    async with Provider() as provider, chatsite(provider) as server:
        await asyncio.to_thread(server.site.manage, "seed_demo", "--replies", 100_000)
        await asyncio.to_thread(
            server.site.shell, f"User.objects.create_superuser('operator', '', '{PASSWORD}')"
        )
        async with httpx.AsyncClient(base_url=server.site.url, trust_env=False, timeout=120) as http:
            await _sign_in(http)
            for what, work in [
                ("nothing else", lambda: asyncio.sleep(1)),
                ("sign-ins", lambda: _sign_in(http)),
                ("the dashboard", lambda: _fetch(http, "/admin/?money=pretend&range=all")),
                ("an export", lambda: _fetch(http, "/admin/export/download/?range=all")),
            ]:
                busy = asyncio.create_task(_repeat(work))
                result = await load.measure(provider, server, 50, seconds=6)
                assert not busy.done(), busy.exception()
                busy.cancel()
                yield f"p99 delay of 50 streams beside {what}", milliseconds(result.delay_p99)


async def _repeat(work):
    while True:
        await work()


async def _fetch(http, path):
    async with http.stream("GET", path, headers={"Accept-Encoding": "identity"}) as response:
        response.raise_for_status()
        async for _ in response.aiter_raw():
            pass


async def _sign_in(http):
    await http.get("/admin/login/")
    form = {"username": "operator", "password": PASSWORD, "csrfmiddlewaretoken": http.cookies["csrftoken"]}
    assert (await http.post("/admin/login/?next=/admin/", data=form)).status_code == 302
