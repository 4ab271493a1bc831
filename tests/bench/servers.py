"""The two servers under test, each as a real process."""

import asyncio
import contextlib
import os
import socket
import subprocess
import sys
import tempfile

import psutil

from tests.gateway.harness import wait_until
from tests.support.services import free_port
from tests.support.site import ROOT, Site


class Server:
    def __init__(self, process, port, site=None):
        self.process, self.port, self.site = psutil.Process(process.pid), port, site

    def cpu_seconds(self):
        family = [self.process, *self.process.children(recursive=True)]
        return sum(sum(each.cpu_times()[:2]) for each in family)

    def resident_mib(self):
        return self.process.memory_info().rss / 2**20


def settings_for(provider):
    """Prices and a budget are set, so that every send pays for a hold and a budget check."""
    return {
        "CHATSITE_BASE_URL": provider.base_url,
        "CHATSITE_API_KEY": "sk-bench",
        "CHATSITE_MODEL": "bench",
        "CHATSITE_PROTOCOL": provider.script.protocol,
        "CHATSITE_PRICE_INPUT": "0.82",
        "CHATSITE_PRICE_OUTPUT": "2.55",
        "CHATSITE_DAILY_BUDGET": "100000",
        "CHATSITE_MAX_STREAMS": "5000",
    }


@contextlib.asynccontextmanager
async def chatsite(provider, **settings):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(folder, **settings_for(provider) | settings)
        await asyncio.to_thread(site.start)
        try:
            yield Server(site.process, site.port, site)
        finally:
            await asyncio.to_thread(site.stop)
        assert "Traceback" not in site.log(), site.log()[-5000:]


@contextlib.asynccontextmanager
async def textbook(provider):
    port = free_port()
    endpoint = f"tcp:port={port}:interface=127.0.0.1:backlog=2048"
    command = [sys.executable, "-m", "daphne", "-v0", "-e", endpoint, "tests.bench.textbook:application"]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | {"UPSTREAM": provider.base_url}) as process:
        try:
            await asyncio.to_thread(wait_until, lambda: _is_listening(port))
            yield Server(process, port)
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
