"""Runs benchmarks by name and prints their table. See docs/performance.md."""

import argparse
import gc
import os
import resource
import subprocess
import sys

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
# Programs that print tables of their own: a module, its options and its environment.
PROGRAMS = {
    "page": ("page", [], {}),
    "rendering": ("rendering", [], {}),
    "console": ("console", [], {}),
    "console-postgresql": ("console", ["--postgresql"], {}),
    "budgets": ("budgets", [], {}),
    "budgets-postgresql": ("budgets", [], {"TEST_DATABASE": "postgresql"}),
}
NAMES = [*PROGRAMS, *RELAY]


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
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    most_files = min(20_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    table = []
    for name in names:
        print(name, flush=True)
        if name in RELAY:
            table += uvloop.run(collect(RELAY[name]))
        else:
            module, options, environment = PROGRAMS[name]
            command = [sys.executable, "-m", f"tests.bench.{module}", *options]
            subprocess.run(command, env=os.environ | environment, check=True)
    if table:
        for row in [("", "chatsite", "Textbook relay"), ("---",) * 3, *table]:
            print("|", " | ".join(map(str, (*row, "")[:3])), "|")


main()
