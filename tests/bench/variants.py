"""The relay on inputs that it was not tuned to. Each function yields rows of (what, figure)."""

import asyncio
import tempfile
import time
import uuid

import trustme

from tests.bench import load
from tests.bench.client import Client
from tests.bench.load import percentile
from tests.bench.provider import Provider
from tests.bench.relay import ask_in_turn, microseconds, milliseconds, run_load
from tests.bench.servers import chatsite
from tests.support.services import Postgres, Redis
from tests.upstream.fake_provider import server_tls

STREAMS = 500


def summary(result):
    held = "" if result.is_held else ", not held"
    return f"{microseconds(result.cpu_per_token)} a token, p99 delay {milliseconds(result.delay_p99)}{held}"


async def streams():
    for what, count, options in [
        ("Chat completions", STREAMS, {}),
        ("Responses", STREAMS, {"protocol": "responses"}),
        ("Legacy completions", STREAMS, {"protocol": "completions"}),
        ("Chinese text", STREAMS, {"word": "伏尔加"}),
        ("5 tokens/s", STREAMS, {"rate": 5}),
        ("500 tokens/s", STREAMS // 10, {"rate": 500}),
    ]:
        yield f"{what}, {count} streams", summary(await run_load(chatsite, count, **options))


async def tls():
    authority = trustme.CA()
    with tempfile.NamedTemporaryFile() as certificate:
        authority.cert_pem.write_to_path(certificate.name)
        async with (
            Provider(tls=server_tls(authority)) as provider,
            chatsite(provider, SSL_CERT_FILE=certificate.name) as server,
        ):
            result = await load.measure(provider, server, STREAMS)
    reuse = f"{provider.connections} connections for {provider.replies} replies"
    yield f"TLS upstream, {STREAMS} streams", f"{summary(result)}; {reuse}"


async def workers():
    with Postgres() as postgres, Redis() as redis:
        settings = {
            "DATABASE_URL": postgres.new_database(),
            "REDIS_URL": redis.url,
            "options": ["--workers", 2],
        }
        result = await run_load(chatsite, STREAMS, settings=settings)
    yield f"Two workers on PostgreSQL and Redis, {STREAMS} streams", summary(result)


async def burst():
    for count in (50, 500):
        async with Provider() as provider, chatsite(provider) as server:
            clients = await load.connect_many(provider, server, count)
            await ask_in_turn(clients[0], 1)
            exchanges = [client.send(100) for client in clients]
            await asyncio.gather(*(client.ended for client in clients))
        assert {each.status for each in exchanges} == {"complete"}
        slowest = max(each.received[0][0] - each.sent_at for each in exchanges)
        yield f"A burst of {count} sends", f"last first token after {slowest:.2f} s"


async def idle_sockets():
    for count in (500, 5000):
        async with Provider() as provider, chatsite(provider) as server:
            await ask_in_turn(await Client.connect(provider, server.port), 1)
            empty = server.resident_mib()
            clients = await load.connect_many(provider, server, count)
            for client in clients:
                client.write(type="watch", chat=None)
            await asyncio.sleep(2)
            before = server.cpu_seconds()
            await asyncio.sleep(10)
            share, each = (server.cpu_seconds() - before) / 10, (server.resident_mib() - empty) * 1024 / count
            assert not any(client.transport.is_closing() for client in clients)
            for client in clients:
                client.close()
        yield f"{count:,} idle sockets", f"{each:.0f} kB each, {share:.1%} of a core"


async def long_chat():
    async with Provider(rate=0, word=" word" * 100) as provider, chatsite(provider) as server:
        client, chat, turns = await Client.connect(provider, server.port), str(uuid.uuid4()), 0
        for messages in (100, 1000):
            await ask_in_turn(client, messages // 2 - turns, chat)
            client, waits = await Client.connect(provider, server.port, client.cookie), []
            for _ in range(9):
                began = time.perf_counter()
                exchange = client.send(1, chat)
                await client.ended
                waits.append(exchange.received[0][0] - began)
            turns = messages // 2 + len(waits)
            yield (
                f"A send in a chat of {messages:,} messages",
                f"first token after {milliseconds(percentile(waits, 0.5))}",
            )
