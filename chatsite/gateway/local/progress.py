"""Tells the terminal, and the parent process if it listens, how far the model has come."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from chatsite.gateway.local.source import ModelUnavailable

TERMINAL_STEPS = {"downloading": 10}


class ProgressReporter:
    def __init__(self, name: str, parent: TextIO | None = None) -> None:
        self._name = name
        self._parent = parent
        self._last_step: tuple[str, int] | None = None

    def report(self, state: str, share: float, detail: str, **extra: Any) -> None:
        # Whole lines, and few of them: the terminal is shared with the server's log.
        step = (state, int(share * TERMINAL_STEPS.get(state, 0)))
        if step != self._last_step:
            self._last_step = step
            print(f"Local model {self._name}: {detail}", file=sys.stderr, flush=True)
        if self._parent:
            status = {"state": state, "progress": round(share, 3), "detail": detail}
            print(json.dumps({"status": status, **extra}), file=self._parent, flush=True)

    @contextmanager
    def exiting_on_failure(self) -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            self._fail(f"{error.name} is not installed. Install chatsite with its extra: chatsite[local].")
        except (ModelUnavailable, OSError) as error:
            self._fail(str(error))

    def _fail(self, reason: str) -> None:
        self.report("failed", 0, reason)
        raise SystemExit(1)
