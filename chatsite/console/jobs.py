"""Periodic work, and the seconds between runs."""

from collections.abc import Awaitable, Callable

JOBS: list[tuple[Callable[[], Awaitable[None]], float]] = []
