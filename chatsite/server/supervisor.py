"""Keeps several workers running on one listening socket."""

import asyncio
import contextlib
import logging
import os
import socket
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable

from django.conf import settings
from django.db import Error

from chatsite import database
from chatsite.gateway.lifeline import child_options, module_command
from chatsite.metering.heartbeat import sweep
from chatsite.server import reply_log
from chatsite.server.process import STOP_SIGNALS, freeze_startup_objects
from chatsite.server.startup import CannotStart

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 1
# Longer than all the waits in a worker's own shutdown.
_SHUTDOWN_MARGIN_SECONDS = 20
# Counters are memory-mapped files, and writing to one on a full disk kills the process.
_MEMORY_FOLDER = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Supervisor:
    def __init__(self, listener: socket.socket, count: int, on_ready: Callable[[], None]) -> None:
        self._listener, self._count, self._on_ready = listener, count, on_ready
        self._workers: set[Process] = set()
        self._yet_to_start = count
        self._is_stopping = False
        self._failed = False

    def run(self) -> None:
        # This process closes a dead worker's replies, so it has to log and count them too.
        reply_log.start()
        with contextlib.ExitStack() as stack:
            if settings.CHATSITE.metrics_token:
                folder = tempfile.TemporaryDirectory(prefix="chatsite-metrics-", dir=_MEMORY_FOLDER)
                os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(folder)
                # prometheus_client looks for the folder when it is first imported.
                from chatsite.server.metrics import Metrics

                self._metrics = Metrics()
            freeze_startup_objects()
            asyncio.run(self._supervise())
        if self._failed:
            raise CannotStart("A worker could not start; its own error is above.")

    async def _supervise(self) -> None:
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        await asyncio.gather(*(self._keep_one_running() for _ in range(self._count)))

    async def _keep_one_running(self) -> None:
        has_started = False
        while not self._is_stopping:
            worker = await self._spawn()
            assert worker.stdout
            worker_id = (await worker.stdout.readline()).decode().strip()
            if worker_id and not has_started:
                has_started = True
                self._note_started()
            await worker.wait()
            self._workers.remove(worker)
            if worker_id:
                await self._clear_up_after(worker, worker_id)
            elif has_started:
                await asyncio.sleep(_RETRY_SECONDS)
            elif not self._is_stopping:
                self._failed = True
                self._stop()

    async def _spawn(self) -> Process:
        descriptor = self._listener.fileno()
        command = module_command("chatsite.server.child", str(descriptor))
        worker = await asyncio.create_subprocess_exec(
            *command, pass_fds=[descriptor], stdout=PIPE, **child_options()
        )
        self._workers.add(worker)
        if self._is_stopping:
            _signal(worker.terminate)
        return worker

    def _note_started(self) -> None:
        self._yet_to_start -= 1
        if not self._yet_to_start:
            self._on_ready()

    async def _clear_up_after(self, worker: Process, worker_id: str) -> None:
        if not self._is_stopping:
            logger.warning("Worker %s ended with code %s and will be replaced", worker.pid, worker.returncode)
        if settings.CHATSITE.metrics_token:
            from prometheus_client.multiprocess import mark_process_dead

            mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
        # If the database is down, the other workers do this once they miss its heartbeat.
        with contextlib.suppress(Error):
            await database.run(sweep, worker_id)

    def _stop(self) -> None:
        self._is_stopping = True
        self._listener.close()
        patience = settings.CHATSITE.shutdown_seconds + _SHUTDOWN_MARGIN_SECONDS
        for worker in self._workers:
            _signal(worker.terminate)
            asyncio.get_running_loop().call_later(patience, _signal, worker.kill)


def _signal(send: Callable[[], None]) -> None:
    with contextlib.suppress(ProcessLookupError):
        send()
