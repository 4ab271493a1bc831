"""The command line, the launcher, and how their processes end."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

import psutil
import pytest

from chatsite.gateway.launcher import DemoGateway
from chatsite.gateway.lifeline import child_options, module_command
from tests.gateway.calling import answer, listening
from tests.gateway.harness import RunningGateway, has_ended, require_test_model, run_gateway, wait_until

SERVER = """
import signal, sys
from chatsite.gateway.launcher import DemoGateway
signal.signal(signal.SIGINT, lambda *_: print("interrupted", flush=True))
gateway = DemoGateway(sys.argv[1])
print(gateway.start(), flush=True)
sys.stdin.read()
"""


@contextmanager
def launching_server(local_model):
    command = [sys.executable, "-c", SERVER, local_model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **child_options()) as server:
        gateway = RunningGateway(server.stdout.readline().strip())
        with closing(gateway.http):
            yield server, gateway


def failure_of(*arguments):
    result = subprocess.run(module_command("chatsite.gateway", *arguments), capture_output=True, text=True)
    assert result.returncode
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = failure_of(f"--port={port}")
    assert f"port {port}" in message
    assert "already in use" in message


def test_a_bad_option_is_named():
    assert "'balance' must be dollars" in failure_of("--port=0", "--balance=lots")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_cleanly_in_the_middle_of_a_stream(stop, capfd):
    with run_gateway(pace=1) as gateway, listening(gateway, "/tokens 500"):
        gateway.process.send_signal(stop)
        assert gateway.process.wait(30) == 0
    assert capfd.readouterr().err == ""


def test_the_command_line_and_the_launcher_import_nothing_heavy():
    script = "import sys, chatsite.gateway.cli; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"aiohttp", "asyncio", "django", "numpy"} & set(modules)


def test_a_launched_gateway_keeps_no_text_cannot_be_changed_and_stops():
    demo = DemoGateway("off")
    try:
        gateway = RunningGateway(demo.start())
        with closing(gateway.http):
            assert answer(gateway, "/say private") == "private"
            assert (len(gateway.calls()), gateway.requests()) == (1, [])
            assert gateway.http.patch("/control/settings", json={"pace": 1}).status_code == 403
    finally:
        demo.stop()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", gateway.http.base_url.port))


def test_the_terminals_ctrl_c_leaves_it_to_finish_the_servers_replies():
    with launching_server("off") as (server, gateway):
        os.killpg(server.pid, signal.SIGINT)
        assert server.stdout.readline() == "interrupted\n"
        assert answer(gateway, "/count 3 /pace 10") == "1 2 3 "


@pytest.mark.slow
def test_the_gateway_and_the_model_die_with_a_killed_server():
    with launching_server(require_test_model()) as (server, gateway):
        assert gateway.wait_for_local_model()["state"] == "ready"
        children = psutil.Process(server.pid).children(recursive=True)
        assert len(children) == 2
        server.kill()
        assert wait_until(lambda: all(map(has_ended, children)))
