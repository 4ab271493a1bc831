"""Work for a tab runs in a task of its own, so that the socket can still hear a Stop, and outlives it."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any
from uuid import UUID

from django.db import Error
from django.utils.translation import gettext as _

from chatsite.chat.refusals import Refusal
from chatsite.live import frames
from chatsite.live.tabs import Tab

logger = logging.getLogger(__name__)

Work = Coroutine[Any, Any, None]


class TabTasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, tab: Tab, work: Work, chat: UUID | None = None, id: UUID | None = None) -> None:
        """If the work fails, the tab gets an `error` frame that names this chat and id."""
        task = asyncio.create_task(_answering_errors(tab, work, chat, id))
        self._running.add(task)
        task.add_done_callback(self._running.discard)

    async def wait(self, timeout: float | None = None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)


async def _answering_errors(tab: Tab, work: Work, chat: UUID | None, id: UUID | None) -> None:
    try:
        await work
    except Refusal as refusal:
        tab.deliver(frames.error(refusal, chat, id))
    except Exception as error:
        logger.error("A frame could not be served: %r", error, exc_info=not isinstance(error, Error))
        message = _("The site cannot store messages right now. Please try again in a moment.")
        tab.deliver(frames.error(Refusal("unavailable", message), chat, id))
