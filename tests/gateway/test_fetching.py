"""Getting the model, against a stand-in for the hub that serves a tiny checkpoint."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chatsite.gateway.lifeline import module_command
from chatsite.gateway.local.source import DEFAULT_REPOSITORY, ModelSource
from tests.gateway.calling import answer, post
from tests.gateway.harness import run_gateway, wait_until

gguf = pytest.importorskip("gguf", reason="the `local` extra is not installed")

REPOSITORY = "tests/Tiny"
WEIGHTS = "model.safetensors"
ONE_AS_BF16 = b"\x80\x3f"
CONFIG = {
    "model_type": "llama",
    "rms_norm_eps": 1e-5,
    **dict.fromkeys(["max_position_embeddings", "hidden_size", "intermediate_size", "rope_theta"], 32),
    **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1),
    **dict.fromkeys(["bos_token_id", "eos_token_id"], 0),
}
TOKENIZER = {
    "pre_tokenizer": {"pretokenizers": [{"type": "Digits"}, {"type": "ByteLevel"}]},
    "model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": [["a", "b"]]},
    "added_tokens": [],
}


def checkpoint(values=8_000_000):
    index = {"model.norm.weight": {"dtype": "BF16", "shape": [values], "data_offsets": [0, 2 * values]}}
    header = json.dumps(index).encode()
    return {
        "config.json": json.dumps(CONFIG).encode(),
        "tokenizer_config.json": b"{}",
        "tokenizer.json": json.dumps(TOKENIZER).encode(),
        WEIGHTS: len(header).to_bytes(8, "little") + header + ONE_AS_BF16 * values,
    }


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.name = self.path.rpartition("/")[2]
        self.content = self.server.files.get(self.name, b"")
        self.send_response(200 if self.content else 404)
        if not self.content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("Content-Length", len(self.content))
        self.send_header("ETag", f'"{len(self.content)}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads.append(self.name)
        if self.name == WEIGHTS:
            # Long enough for a progress bar to consider an update due.
            self.server.may_finish.wait(0.2)
        self.wfile.write(self.content[:-1])
        if self.name == WEIGHTS:
            self.server.may_finish.wait()
        self.wfile.write(self.content[-1:])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.downloads, server.may_finish = checkpoint(), [], threading.Event()
        server.handle_error = lambda *_: None
        server.home = tmp_path
        server.env = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "XDG_CACHE_HOME": str(tmp_path),
            "HOME": str(tmp_path),
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.may_finish.set()
        server.shutdown()


@contextmanager
def fetching(hub):
    command = module_command("chatsite.gateway.local", REPOSITORY)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=hub.env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_fetched_whole(hub, process):
    path, errors = process.communicate()
    assert process.returncode == 0, errors
    (tensor,) = gguf.GGUFReader(path.strip()).tensors
    assert (tensor.name, tensor.data.sum(dtype=float)) == ("output_norm.weight", 8_000_000)
    assert not list(hub.home.rglob("*.partial"))


def reason_for_failure(local_model, env=None):
    with run_gateway(local_model=local_model, env=env) as gateway:
        refusal = post(gateway, "Hi", model="local")
        status = gateway.models()["local"]["status"]
        assert (refusal.status_code, status["state"]) == (503, "failed")
        assert status["detail"] in refusal.json()["error"]["message"]
        assert (gateway.calls(), answer(gateway, "/say Still here")) == ([], "Still here")
        return status["detail"]


def test_two_processes_share_one_download(hub):
    with fetching(hub) as first:
        wait_until(lambda: WEIGHTS in hub.downloads)
        with fetching(hub) as second:
            assert "Waiting for another process" in second.stderr.readline()
            hub.may_finish.set()
            assert_fetched_whole(hub, first)
            assert_fetched_whole(hub, second)
    assert hub.downloads.count(WEIGHTS) == 1


def test_progress_shows_and_a_download_that_was_killed_is_made_good(hub):
    with run_gateway(local_model=REPOSITORY, prepare=True, env=hub.env) as gateway:
        wait_until(lambda: gateway.models()["local"]["status"]["progress"])
        status = gateway.models()["local"]["status"]
        assert (status["state"], status["detail"].endswith("of 16 MB")) == ("downloading", True)
        assert answer(gateway, "/say Meanwhile") == "Meanwhile"
    assert not list(hub.home.rglob("*.gguf"))
    hub.may_finish.set()
    with fetching(hub) as process:
        assert_fetched_whole(hub, process)


def test_a_failed_download_gives_its_reason(hub):
    del hub.files[WEIGHTS]
    reason = reason_for_failure(REPOSITORY, hub.env)
    assert "tests/Tiny could not be downloaded" in reason
    assert "404" in reason


def test_another_family_is_refused_before_its_weights_are_downloaded(hub):
    hub.files["config.json"] = json.dumps(CONFIG | {"model_type": "qwen3"}).encode()
    assert "Only SmolLM2" in reason_for_failure(REPOSITORY, hub.env)
    assert WEIGHTS not in hub.downloads


def test_a_missing_extra_is_named_and_nothing_is_downloaded(hub, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['xllamacpp'] = None")
    assert "chatsite[local]" in reason_for_failure(REPOSITORY, hub.env | {"PYTHONPATH": str(tmp_path)})
    assert hub.downloads == []


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (None, "is neither a GGUF file"),
        (b"<html>", "not in the GGUF format"),
        (b"GGUF\3\0\0\0", "could not load"),
    ],
)
def test_a_bad_file_gives_its_reason(tmp_path, content, reason):
    path = tmp_path / "my model.gguf"
    if content:
        path.write_bytes(content)
    assert reason in reason_for_failure(path)


@pytest.mark.parametrize(
    ("setting", "source"),
    [
        (" ", ModelSource(DEFAULT_REPOSITORY)),
        ("OFF\r", None),
        ('"https://huggingface.co/tests/Tiny/"', ModelSource(REPOSITORY)),
    ],
)
def test_the_setting_is_read_as_people_type_it(setting, source):
    assert ModelSource.parse(setting) == source
