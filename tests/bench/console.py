"""Times the console's pages and exports on a real server: `uv run python -m tests.bench.console`.

Seeding a million replies takes minutes, so `--folder` keeps a SQLite history, and `--database` a PostgreSQL
one, for the next run. CPU time is the server's and the database's together; trust it on a busy machine.
"""

import argparse
import contextlib
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx
import psutil

from tests.console.operators import operator_cookies
from tests.support.services import Postgres
from tests.support.site import Site

ROUNDS = 3
EXPORTS = ("by=day", "by=model", "by=visitor", "by=session", "by=charge")


@dataclass
class Timing:
    wall_ms: float
    cpu_ms: float


@dataclass
class Figures:
    seed_seconds: float | None
    pages: dict[str, Timing]
    exports: dict[str, Timing]
    export_growth_mib: float
    """Of the server's memory, at its highest."""


def pages(site):
    (session,) = site.sql("SELECT session FROM console_sessionpart ORDER BY reach DESC LIMIT 1")
    (charge,) = site.sql("SELECT id, generation_id FROM ledger_charge WHERE status = 'complete' LIMIT 1")
    today = datetime.now(UTC).date()
    # The most days that no whole month can stand in for.
    start_of_month = (today - timedelta(days=28)).replace(day=1)
    first = (start_of_month - timedelta(days=1)).replace(day=2)
    awkward = f"from={first}&to={start_of_month + timedelta(days=26)}"
    ranges = ["range=30d", "range=all", "range=yesterday", awkward, "range=all&model=demo-small"]
    reports = ["", "interruptions/", "distribution/", "accounts/visitor/", "export/"]
    filters = [*ranges, "ending=stopped", "ending=truncated&model=demo-small", "visitor=1", "q=sourdough"]
    lists = ["ledger/chatsession/", "ledger/charge/"]
    return [
        *(f"{page}?{query}" for page in reports for query in ranges),
        *(
            f"{page}?{query}&sort={order}"
            for page in lists
            for query in filters
            for order in ("newest", "dearest")
        ),
        *(f"{page}?sort={order}" for page in lists for order in ("oldest", "cheapest", "dearest&page=40")),
        "accounts/visitor/?sort=busiest&page=40",
        "interruptions/?range=all&cap=333",
        "ledger/charge/?lookup=stuck",
        f"ledger/chatsession/?q={charge['generation_id']}",
        f"ledger/chatsession/{session['session']}/change/",
        f"ledger/charge/{charge['id']}/change/",
        "accounts/visitor/1/change/",
        "live/",
    ]


class Meter:
    def __init__(self, site):
        self.site, self.server = site, psutil.Process(site.process.pid)
        self.client = httpx.Client(cookies=operator_cookies(site), timeout=600, trust_env=False)
        self.highest_memory = 0

    def time(self, path):
        processes = [self.server, *self._database_processes()]
        cpu, wall = self._cpu(processes), time.perf_counter()
        with self.client.stream("GET", f"{self.site.url}/admin/{path}") as response:
            assert response.status_code == 200, (path, response.status_code)
            for _ in response.iter_raw(1 << 16):
                self.highest_memory = max(self.highest_memory, self.server.memory_info().rss)
        return Timing(1000 * (time.perf_counter() - wall), 1000 * (self._cpu(processes) - cpu))

    def median(self, path):
        self.time(path)
        runs = [self.time(path) for _ in range(ROUNDS)]
        return Timing(
            statistics.median(run.wall_ms for run in runs), statistics.median(run.cpu_ms for run in runs)
        )

    def _database_processes(self):
        """The backends, and their parent, which is charged for parallel workers when they exit."""
        if "DATABASE_URL" not in self.site.settings:
            return []
        others = "backend_type = 'client backend' AND pid <> pg_backend_pid()"
        backends = [
            psutil.Process(row["pid"])
            for row in self.site.sql(f"SELECT pid FROM pg_stat_activity WHERE {others}")
        ]
        return [*backends, backends[0].parent()]

    def _cpu(self, processes):
        return sum(sum(process.cpu_times()[:4]) for process in processes)


def measure(replies=1_000_000, *, postgresql=False, folder=None, database=None, exports=EXPORTS, only=""):
    with contextlib.ExitStack() as stack:
        if postgresql and not database:
            database = stack.enter_context(Postgres()).new_database()
        folder = folder or stack.enter_context(tempfile.TemporaryDirectory())
        site = Site(folder, **{"DATABASE_URL": database} if database else {})
        seed_seconds = _seed(site, replies)
        meter = Meter(stack.enter_context(site))
        timings = {path: meter.median(path) for path in pages(site) if only in path}
        memory = meter.highest_memory = meter.server.memory_info().rss
        downloads = {query: meter.time(f"export/download/?{query}") for query in exports}
        return Figures(seed_seconds, timings, downloads, (meter.highest_memory - memory) / 2**20)


def _seed(site, replies):
    site.manage("migrate")
    missing = replies - site.sql("SELECT COUNT(*) AS count FROM ledger_charge")[0]["count"]
    if missing <= 0:
        return None
    started = time.perf_counter()
    subprocess.run(**site._command("seed_demo", "--replies", missing), check=True)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replies", type=int, default=1_000_000)
    parser.add_argument("--postgresql", action="store_true", help="on a PostgreSQL started for the run")
    parser.add_argument("--folder", help="keep the site's data here")
    parser.add_argument("--database", help="the URL of a PostgreSQL database on this machine")
    parser.add_argument("--only", default="", help="only the pages whose address has this text")
    parser.add_argument("--exports", nargs="*", default=EXPORTS, help="their query strings")
    figures = measure(**vars(parser.parse_args()))
    print("wall ms  CPU ms")
    for name, timing in (
        figures.pages | {f"export {key}": each for key, each in figures.exports.items()}
    ).items():
        print(f"{timing.wall_ms:7.0f} {timing.cpu_ms:7.0f}  {name}")
    print(f"The exports added {figures.export_growth_mib:.1f} MiB to the server's memory.")
    if figures.seed_seconds:
        print(f"Seeding took {figures.seed_seconds:.0f} s.")


if __name__ == "__main__":
    main()
