"""Decides how long replies wait between reads: not at all, unless they are very fast or the loop is busy."""

import asyncio
import time
from collections.abc import Callable

LONGEST_PAUSE = 0.15
# No screen shows more than a frame in this time, and each one costs the browser a task.
SHORTEST_PAUSE = 0.01
_FAST_SECONDS = 1.25 * SHORTEST_PAUSE
_SAMPLE_SECONDS = 0.1
_STEP = 0.02
_BUSY, _IDLE = 0.6, 0.35
_LATE_SECONDS = 0.02


class Pacer:
    def __init__(self) -> None:
        self._pause = 0.0

    def for_reply(self, clock: Callable[[], float] = time.monotonic) -> Callable[[], float]:
        """Call the result after each of one reply's reads, for the seconds to wait before the next."""
        read_at = 0.0

        def pause() -> float:
            nonlocal read_at
            previous, read_at = read_at, clock()
            return self._pause or (SHORTEST_PAUSE if read_at - previous < _FAST_SECONDS else 0.0)

        return pause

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
