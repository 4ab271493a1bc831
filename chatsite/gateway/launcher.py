"""Runs the demo gateway as a child of the chat server."""

import socket
import subprocess

from chatsite.gateway.lifeline import child_options, module_command

BACKLOG = 2048


class DemoGateway:
    """`local_model` is "" for the default model, "off", a Hugging Face repository or a GGUF file."""

    def __init__(self, local_model: str) -> None:
        self._local_model = local_model
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> str:
        """Returns the base URL at once. Requests wait in the socket's backlog until the child is up."""
        with socket.create_server(("127.0.0.1", 0), backlog=BACKLOG) as listener:
            command = module_command(
                "chatsite.gateway",
                f"--listen-fd={listener.fileno()}",
                f"--local-model={self._local_model}",
                "--prepare",
                "--cancel-lag=0",
                "--read-only",
                "--exit-with-parent",
            )
            self._process = subprocess.Popen(
                command, pass_fds=[listener.fileno()], stdout=subprocess.DEVNULL, **child_options()
            )
            return f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            # It has nothing to save, and the model's process follows it.
            process.kill()
            process.communicate()
