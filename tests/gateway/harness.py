"""The demo gateway as a real process, for any test that needs a provider."""

import subprocess
import time
from contextlib import closing, contextmanager

import httpx

from chatsite.gateway.lifeline import child_options, module_command


def wait_until(condition, timeout=30):
    """Polls until `condition()` is truthy, and returns that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.01)
    return value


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

    def wait_for_call(self, condition=lambda call: True, timeout=30):
        """The newest call that meets the condition, once there is one."""
        return wait_until(lambda: next(filter(condition, reversed(self.calls())), None), timeout)

    def wait_until_idle(self, timeout=30):
        """All calls, once none of them is running."""
        wait_until(lambda: not any(call["running"] for call in self.calls()), timeout)
        return self.calls()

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
    command = module_command("chatsite.gateway", "--exit-with-parent", *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, **child_options()) as process:
        try:
            base_url = process.stdout.readline().strip()
            assert base_url, "the gateway did not start"
            gateway = RunningGateway(base_url, process)
            with closing(gateway.http):
                yield gateway
        finally:
            process.kill()
