"""Ties a child's life to its parent's.

The parent holds the only write end of the child's standard input. The system closes it however the
parent ends, even by SIGKILL.
"""

import os
import subprocess
import sys
import threading
from typing import Any


def module_command(module: str, *arguments: str) -> list[str]:
    # -P: a folder named chatsite in the working directory must not replace this package.
    return [sys.executable, "-P", "-m", module, *arguments]


def child_options() -> dict[str, Any]:
    """Options for starting a tied child. Its own session keeps the terminal's Ctrl-C from it."""
    return {"stdin": subprocess.PIPE, "start_new_session": True}


def exit_with_parent() -> None:
    threading.Thread(target=_exit_at_end_of_input, daemon=True).start()


def _exit_at_end_of_input() -> None:
    while os.read(0, 1024):
        pass
    os._exit(0)
