"""Decides how long replies wait between reads: not at all, until the event loop runs short of time."""

import asyncio
import time

LONGEST_PAUSE = 0.14
_SAMPLE_SECONDS = 0.1
_STEP = 0.02
_BUSY, _IDLE = 0.6, 0.35
_LATE_SECONDS = 0.02


class Pacer:
    def __init__(self) -> None:
        self._pause = 0.0

    def pause(self) -> float:
        return self._pause

    async def run(self) -> None:
        """Only the loop's own thread counts: a password hash on another core is no reason to batch."""
        while True:
            started, used = time.monotonic(), time.thread_time()
            await asyncio.sleep(_SAMPLE_SECONDS)
            elapsed = time.monotonic() - started
            self.observe((time.thread_time() - used) / elapsed, elapsed - _SAMPLE_SECONDS)

    def observe(self, load: float, lateness: float) -> None:
        """Lateness shows the shortage that other threads and processes cause, which our own load hides."""
        if load > _BUSY or (lateness > _LATE_SECONDS and load > _IDLE):
            self._pause = min(LONGEST_PAUSE, self._pause + _STEP)
        elif load < _IDLE:
            self._pause = max(0.0, self._pause - _STEP / 2)
