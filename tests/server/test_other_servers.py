"""The site under `daphne chatsite.asgi:application` and under `manage.py runserver`."""

import os
import shutil
import signal
import sys

import httpx
import psutil
import pytest

from tests.gateway.harness import wait_until
from tests.server.replies import assert_ledger_is_whole, start_endless
from tests.server.wire import fetch, is_alive
from tests.support.site import PATIENCE, ROOT, Site, provider_settings


class DaphneSite(Site):
    def server_command(self):
        return ["-m", "daphne", "--port", self.port, *self.options, "chatsite.asgi:application"]

    def _command(self, name, *arguments):
        command = super()._command(name, *arguments)
        own = {"args": [sys.executable, *map(str, self.server_command())]}
        return command | own if name == "serve" else command


class RunserverSite(DaphneSite):
    def server_command(self):
        # The reloader watches the script, so changing a copy of it restarts this site and no other.
        return [shutil.copy2(ROOT / "manage.py", self.folder), "runserver", self.port, *self.options]


def refusal(site):
    result = site.manage("serve", check=False)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("kind", "options", "stop"),
    [
        (DaphneSite, [], signal.SIGTERM),
        (RunserverSite, [], signal.SIGTERM),
        (RunserverSite, ["--noreload"], signal.SIGINT),
    ],
)
def test_it_asks_for_migrate_then_runs_the_main_job_and_closes_every_reply(
    tmp_path, gateway, kind, options, stop
):
    site = kind(tmp_path, options=options, **provider_settings(gateway))
    assert "run `migrate` first" in refusal(site)
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "data").iterdir()} == {0}
    site.manage("migrate")
    with site:
        link = site.wait_for_log(r"one-time link: (\S+)")[1]
        for url in (link, f"{site.url}/static/bundle/site.css", f"{site.url}/healthz"):
            assert fetch(url, follow_redirects=True).status_code == 200
        page = fetch(site.url, headers={"Daphne-Root-Path": "/elsewhere"})
        assert page.status_code == 200 and "/elsewhere" not in page.text

        rival = kind(tmp_path, options=options, **site.settings | {"CHATSITE_API_KEY": None})
        assert "Another server is running" in refusal(rival)

        tabs = [site.connect() for _ in range(5)]
        assert tabs[0].ask("Hello")["status"] == "complete"
        stopped, left, running, *_ = map(start_endless, tabs)
        tabs[0].write(type="stop", chat=stopped)
        tabs[1].close()
        assert [site.closed_charge(chat)["status"] for chat in (stopped, left)] == ["stopped", "abandoned"]
        # Checkpoints are a periodic job.
        wait_until(lambda: site.charges(running)[0]["delivered_tokens"])

        site.stop(stop)
        assert [charge["cause"] for charge in site.charges()[3:]] == ["shutdown"] * 3
        assert [tab.until("end")["cause"] for tab in tabs[2:]] == ["shutdown"] * 3
    assert_ledger_is_whole(site, gateway)
    assert site.process.returncode == 0 and "Traceback" not in site.log()


def test_a_reload_and_ctrl_c_close_running_replies_and_the_demo_gateway(tmp_path):
    site = RunserverSite(tmp_path)
    with site:
        reloaded = start_endless(site.connect())
        wait_until(lambda: (tmp_path / "manage.py").touch() or site.charges(reloaded)[0]["cause"])
        wait_until(lambda: site.log().count("chatsite is at") == 2)
        interrupted = start_endless(site.connect())
        (child,) = psutil.Process(site.process.pid).children()
        family = [child, *child.children()]
        # A terminal signals both.
        os.kill(child.pid, signal.SIGINT)
        site.stop(signal.SIGINT)
    assert [site.closed_charge(chat)["cause"] for chat in (reloaded, interrupted)] == ["shutdown"] * 2
    wait_until(lambda: not any(map(is_alive, family)))
    assert "Traceback" not in site.log()


def test_daphnes_own_options_do_not_open_local_mode_and_a_wrong_key_is_refused(tmp_path):
    site = DaphneSite(tmp_path, options=["--proxy-headers", "--unix-socket", "site.sock"])
    with site:
        assert f"chatsite is at {site.url}/" in site.log()
        with site.connect() as tab:
            assert tab.ask("Hello")["status"] == "complete"
        for claimed, status in (("127.0.0.1", 403), ("192.0.2.1", 403), ("nonsense", 400)):
            assert fetch(site.url, headers={"X-Forwarded-For": claimed}).status_code == status
        with httpx.Client(transport=httpx.HTTPTransport(uds=str(tmp_path / "site.sock"))) as client:
            assert client.get("http://localhost/", timeout=PATIENCE).status_code == 200
    site.settings["CHATSITE_SECRET_KEY"] = "another-key-" * 5
    assert "adopt_secret_key" in refusal(site)
    site.settings["CHATSITE_MAX_STREAMS"] = "many"
    assert "CHATSITE_MAX_STREAMS" in refusal(site)
