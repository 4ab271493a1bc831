"""The gateway's command line. The server's libraries are imported only when it runs."""

import argparse
import os
import socket
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from chatsite.gateway.dialects import DIALECTS
from chatsite.gateway.errors import ApiError
from chatsite.gateway.launcher import BACKLOG
from chatsite.gateway.lifeline import exit_with_parent
from chatsite.gateway.local.source import ModelSource
from chatsite.gateway.settings import DEFAULTS, GatewaySettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8100, help="0 picks a free one (default: %(default)s)")
    parser.add_argument("--dialect", type=str.lower, choices=DIALECTS, default="xark")
    parser.add_argument(
        "--local-model",
        default=os.environ.get("CHATSITE_LOCAL_MODEL", ""),
        help="a SmolLM2 repository on Hugging Face, a .gguf file, or 'off' (default: SmolLM2-360M-Instruct)",
    )
    parser.add_argument("--prepare", action="store_true", help="load the local model now, not on first use")
    parser.add_argument("--read-only", action="store_true", help="fix the settings and keep no request text")
    parser.add_argument("--balance", metavar="DOLLARS", help="the account's credit (default: unlimited)")
    for setting in fields(GatewaySettings):
        flag = "--" + setting.name.replace("_", "-")
        parser.add_argument(flag, default=None, help=setting.metadata["help"], **_reading(setting.default))
    parser.add_argument("--listen-fd", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--exit-with-parent", action="store_true", help=argparse.SUPPRESS)


def run(options: Mapping[str, Any]) -> None:
    if options["exit_with_parent"]:
        exit_with_parent()
    from chatsite.gateway.app import serve
    from chatsite.gateway.service import Gateway

    gateway = Gateway(
        DIALECTS[options["dialect"]], ModelSource.parse(options["local_model"]), options["read_only"]
    )
    try:
        gateway.configure(
            {name: options[name] for name in (*DEFAULTS, "balance") if options[name] is not None}
        )
    except ApiError as error:
        raise SystemExit(f"The gateway cannot start: {error}.") from None
    with _listener(options) as listener:
        host, port = listener.getsockname()[:2]
        print(f"http://{f'[{host}]' if ':' in host else host}:{port}/v1", flush=True)
        serve(gateway, listener, options["prepare"])


def _reading(default: object) -> dict[str, Any]:
    if isinstance(default, bool):
        return {"action": "store_true"}
    return {"nargs": "+"} if isinstance(default, tuple) else {"type": type(default)}


def _listener(options: Mapping[str, Any]) -> socket.socket:
    if options["listen_fd"] is not None:
        return socket.socket(fileno=options["listen_fd"])
    host, port = options["host"], options["port"]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, OverflowError) as error:
        advice = "Choose another with --host or --port."
        raise SystemExit(f"The gateway cannot listen on {host} port {port}: {error}. {advice}") from None
