"""Steady load: a number of people who each ask again as soon as their reply has ended."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from tests.bench.client import Client

DELAY_BOUND = 0.25
REPLY_SECONDS = 10


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))] if values else float("inf")


@dataclass
class Result:
    streams: int
    delay_p99: float
    cpu_per_token: float
    cpu_share: float
    delivered_share: float
    """Of the tokens that this many streams should carry. Waiting to start a reply lowers it."""
    first_token_p50: float
    resident_mib: float
    failures: int

    @property
    def is_held(self):
        return self.delay_p99 <= DELAY_BOUND and self.delivered_share >= 0.95 and not self.failures

    def __str__(self):
        return (
            f"{self.streams} streams: p99 delay {self.delay_p99 * 1e3:.1f} ms, "
            f"{self.cpu_per_token * 1e6:.0f} µs a token, CPU {self.cpu_share:.0%}, "
            f"delivered {self.delivered_share:.0%}, first token {self.first_token_p50 * 1e3:.1f} ms, "
            f"{self.resident_mib:.0f} MiB, {self.failures} failed"
        )


async def connect_many(provider, server, count):
    clients = []
    while len(clients) < count:
        batch = min(100, count - len(clients))
        clients += await asyncio.gather(*(Client.connect(provider, server.port) for _ in range(batch)))
    return clients


@contextlib.asynccontextmanager
async def steady_load(provider, server, streams):
    """Yields the growing list of exchanges, once every stream runs and their endings are spread evenly."""
    exchanges, tokens, ramp = [], provider.rate * REPLY_SECONDS, min(5, 1 + streams / 100)

    async def keep_asking(client, share):
        await asyncio.sleep(ramp * share)
        length = max(1, round(provider.rate * (ramp * (1 - share) + REPLY_SECONDS * share)))
        while not client.transport.is_closing():
            exchanges.append(client.send(length))
            await client.ended
            length = tokens

    clients = await connect_many(provider, server, streams)
    tasks = [asyncio.create_task(keep_asking(client, n / streams)) for n, client in enumerate(clients)]
    try:
        await asyncio.sleep(ramp + 1)
        yield exchanges
    finally:
        for task, client in zip(tasks, clients, strict=True):
            task.cancel()
            client.close()


async def measure(provider, server, streams, seconds=REPLY_SECONDS):
    async with steady_load(provider, server, streams) as exchanges:
        start, cpu = time.perf_counter(), server.cpu_seconds()
        await asyncio.sleep(seconds)
        end, cpu, memory = time.perf_counter(), server.cpu_seconds() - cpu, server.resident_mib()
        await asyncio.sleep(2 * DELAY_BOUND)
    delays = [delay for each in exchanges for delay in _delays(each, provider.script.word, start, end)]
    firsts = [
        each.received[0][0] - each.sent_at for each in exchanges if each.received and each.sent_at > start
    ]
    return Result(
        streams=streams,
        delay_p99=percentile(delays, 0.99),
        cpu_per_token=cpu / max(1, len(delays)),
        cpu_share=cpu / (end - start),
        delivered_share=len(delays) / (streams * provider.rate * (end - start)),
        first_token_p50=percentile(firsts, 0.5),
        resident_mib=memory,
        failures=sum(each.status not in ("", "complete") for each in exchanges),
    )


def _delays(exchange, word, start, end):
    """From the write of each token in the window to its arrival; endless for one that never came."""
    arrivals = [at for at, characters in exchange.received for _ in range(characters // len(word))]
    for number, written in enumerate(exchange.written_at):
        if start <= written < end:
            yield arrivals[number] - written if number < len(arrivals) else float("inf")
