"""The model's own process: prepares the file, then runs llama.cpp's server until its parent goes.

It writes its status to standard output, a JSON object a line. The `ready` one adds the address and key.
"""

import os
import secrets
import sys
import threading
from pathlib import Path
from typing import Any

from chatsite.gateway.lifeline import exit_with_parent
from chatsite.gateway.local.cache import model_file
from chatsite.gateway.local.progress import ProgressReporter
from chatsite.gateway.local.source import CONTEXT_LENGTH, ModelSource, ModelUnavailable

SLOTS = 4
MOST_THREADS = 8
# llama.cpp notices a disconnect only between batches of the prompt.
BATCH_TOKENS = 64
PROMPT_CACHE_MIB = 256
LOG_ERRORS_ONLY = 1


def main(source: ModelSource) -> None:
    exit_with_parent()
    progress = ProgressReporter(source.name, os.fdopen(os.dup(1), "w"))
    # Whatever the libraries print must not be taken for a status.
    os.dup2(2, 1)
    with progress.exiting_on_failure():
        # First, so that nothing is downloaded that could not be run.
        import xllamacpp

        path, key = model_file(source, progress), secrets.token_urlsafe()
        progress.report("loading", 0, "Loading")
        try:
            server = xllamacpp.Server(_configured(xllamacpp.CommonParams(), path, key))
        except RuntimeError as error:
            raise ModelUnavailable(f"llama.cpp could not load {path}: {error}") from error
    progress.report("ready", 1, "Ready", address=server.listening_address, key=key)
    threading.Event().wait()


def _configured(params: Any, path: Path, key: str) -> Any:
    params.model.path = str(path)
    params.model_alias = {"local"}
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    # Its CORS default lets any web page call it.
    params.api_keys = [key]
    params.ui = False
    params.verbosity = LOG_ERRORS_ONLY
    params.n_ctx = CONTEXT_LENGTH
    params.n_parallel = SLOTS
    params.kv_unified = True
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.n_batch = params.n_ubatch = BATCH_TOKENS
    # Its threads spin while they wait for each other, so half of the cores are left to the chat server.
    threads = min(MOST_THREADS, max(1, (os.cpu_count() or 1) // 2))
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    return params


if __name__ == "__main__":
    main(ModelSource(sys.argv[1]))
