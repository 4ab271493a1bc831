"""The demo gateway as a real process, for any test that needs a provider."""

import json
import subprocess
import time
from contextlib import closing, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import httpx
import psutil
import pytest

from chatsite.gateway.lifeline import child_options, module_command

TEST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def wait_until(condition, timeout=60):
    """Polls, ever less often, until `condition()` is truthy, and returns that value."""
    deadline, pause = time.monotonic() + timeout, 0.005
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(pause := min(pause * 1.3, 0.1))
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class RunningGateway:
    def __init__(self, base_url, process=None):
        self.base_url = base_url
        self.process = process
        self.http = httpx.Client(base_url=base_url.removesuffix("/v1"), trust_env=False, timeout=60)
        self._initial_settings = self._get("/control/settings")
        self._first_call = 0
        self._since = 0

    def configure(self, **settings):
        response = self.http.patch("/control/settings", json=settings)
        assert response.is_success, response.text

    def reset(self):
        """Restores the first settings and hides earlier calls, so that tests can share one process."""
        self.configure(**self._initial_settings, api_key="")
        self._first_call = self.bill()["total_calls"]
        self._since = time.time()

    def bill(self):
        return self._get(f"/control/bill?start={self._first_call}")

    def calls(self):
        return self.bill()["calls"]

    def refusals(self):
        return [refusal for refusal in self.bill()["refusals"] if refusal["at"] >= self._since]

    def requests(self):
        """The bodies of the latest requests, oldest first."""
        return [request["body"] for request in self._get("/control/requests")]

    def models(self):
        return {model["id"]: model for model in self._get("/v1/models")["data"]}

    def wait_for_call(self, condition=lambda call: True, timeout=60):
        """The newest call that meets the condition, once there is one."""
        return wait_until(lambda: next(filter(condition, reversed(self.calls())), None), timeout)

    def wait_until_idle(self, timeout=60):
        """All calls, once none of them is running."""
        wait_until(lambda: not any(call["running"] for call in self.calls()), timeout)
        return self.calls()

    def wait_for_local_model(self, timeout=150):
        """Its status, once it is ready or has failed."""
        wait_until(lambda: self.models()["local"]["status"]["state"] in ("ready", "failed"), timeout)
        return self.models()["local"]["status"]

    def _get(self, path):
        return self.http.get(path).raise_for_status().json()


@contextmanager
def run_gateway(dialect="xark", *, local_model="off", env=None, **options):
    """Options are the command line's: `run_gateway("genmux", pace=50, hide_prices=True)`."""
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in {"port": 0, "dialect": dialect, "local_model": local_model, **options}.items()
        if value is not False
    ]
    with _child("chatsite.gateway", "--exit-with-parent", *flags, env=env) as process:
        base_url = process.stdout.readline().strip()
        assert base_url, "the gateway did not start"
        gateway = RunningGateway(base_url, process)
        with closing(gateway.http):
            yield gateway


class LlamaServer(NamedTuple):
    base_url: str
    api_key: str
    model: str = "local"


@contextmanager
def run_llama_server():
    """llama.cpp's own server on the test model, with no gateway in front of it."""
    require_test_model()
    with _child("chatsite.gateway.local.worker", TEST_MODEL) as process:
        ready = next((news for news in map(json.loads, process.stdout) if "address" in news), None)
        assert ready, "llama.cpp did not start"
        yield LlamaServer(ready["address"] + "/v1", ready["key"])


def require_test_model():
    """The test model's GGUF file, downloaded if need be. Skips the test if it cannot be had."""
    if find_spec("xllamacpp") is None:
        pytest.skip("the `local` extra is not installed")
    fetch = _fetch_test_model()
    if fetch.returncode:
        pytest.skip(fetch.stderr.strip().splitlines()[-1])
    return fetch.stdout.strip()


@cache
def _fetch_test_model():
    return subprocess.run(
        module_command("chatsite.gateway.local", TEST_MODEL), capture_output=True, text=True
    )


@contextmanager
def _child(*command, env=None):
    options = {"stdout": subprocess.PIPE, "text": True, "env": env, **child_options()}
    with subprocess.Popen(module_command(*command), **options) as process:
        try:
            yield process
        finally:
            process.kill()
