"""Runs benchmarks by name and prints their table. See docs/performance.md."""

import argparse
import gc
import resource

import uvloop

from tests.bench import endurance, relay, variants

RELAY = {
    "capacity": relay.capacity,
    "light": relay.light_load,
    "fixed": relay.fixed_cost,
    "stop": relay.stop,
    "footprint": relay.footprint,
    "streams": variants.streams,
    "tls": variants.tls,
    "workers": variants.workers,
    "burst": variants.burst,
    "idle": variants.idle_sockets,
    "long-chat": variants.long_chat,
    "interference": endurance.interference,
    "soak": endurance.soak,
}


async def collect(benchmark):
    # A collection here would count as the server's delay.
    gc.collect()
    gc.disable()
    try:
        return [row async for row in benchmark()]
    finally:
        gc.enable()


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(RELAY)}")
    names = parser.parse_args().names or list(RELAY)
    if unknown := set(names) - set(RELAY):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    most_files = min(20_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    table = [("", "chatsite", "Textbook relay"), ("---",) * 3]
    for name in names:
        print(name, flush=True)
        table += uvloop.run(collect(RELAY[name]))
    print()
    for row in table:
        print("|", " | ".join(map(str, (*row, "")[:3])), "|")


main()
