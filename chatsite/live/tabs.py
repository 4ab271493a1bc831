"""The sockets that are open on this process."""

import asyncio
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING
from uuid import UUID, uuid4

from chatsite.accounts.identity import Caller
from chatsite.chat import limits
from chatsite.live.outbox import Outbox, Send

if TYPE_CHECKING:
    from chatsite.live.reply import Reply


class Tab:
    """One socket, and what it listens to."""

    __slots__ = (
        "caller",
        "id",
        "is_open",
        "language",
        "outbox",
        "policy",
        "replies",
        "send",
        "showing",
        "stop_stored",
    )

    def __init__(self, caller: Caller, language: str, send: Send, outbox: Outbox) -> None:
        self.id = uuid4().hex
        self.caller = caller
        self.language = language
        self.send, self.outbox = send, outbox
        self.replies: set[Reply] = set()
        self.showing: UUID | None = None
        self.policy: UUID | None = None
        """The stamp of the spending policy that its page knows, if it wants to hear of another."""
        self.stop_stored: asyncio.Event | None = None
        self.is_open = True

    def deliver(self, frame: bytes) -> None:
        if self.is_open:
            self.outbox.put(self.send, {"type": "websocket.send", "text": frame.decode()})

    def close(self, code: int) -> None:
        self.outbox.put(self.send, {"type": "websocket.close", "code": code})


class Tabs:
    def __init__(self) -> None:
        self._by_visitor: dict[str, set[Tab]] = {}
        self._pages: dict[str, set[Tab]] = {}
        self._by_address: Counter[str] = Counter()

    def __len__(self) -> int:
        return sum(map(len, self._by_visitor.values()))

    def add(self, tab: Tab) -> None:
        self._by_visitor.setdefault(tab.caller.key, set()).add(tab)
        self._by_address[tab.caller.address] += 1

    def mark_as_page(self, tab: Tab) -> None:
        """Only a socket that has sent `watch` hears about the visitor's other chats."""
        self._pages.setdefault(tab.caller.key, set()).add(tab)

    def remove(self, tab: Tab) -> None:
        for index in (self._by_visitor, self._pages):
            index.get(tab.caller.key, set()).discard(tab)
            if not index.get(tab.caller.key, True):
                del index[tab.caller.key]
        self._by_address[tab.caller.address] -= 1
        if not self._by_address[tab.caller.address]:
            del self._by_address[tab.caller.address]

    def has_room_for(self, caller: Caller) -> bool:
        is_crowded = caller.address and self._by_address[caller.address] >= limits.SOCKETS_PER_ADDRESS
        return not is_crowded and len(self.of(caller.key)) < limits.SOCKETS_PER_VISITOR

    def of(self, visitor_key: str) -> list[Tab]:
        return list(self._by_visitor.get(visitor_key, ()))

    def pages_of(self, visitor_key: str) -> Iterable[Tab]:
        return self._pages.get(visitor_key, ())

    def visitors_with_pages(self) -> list[str]:
        return list(self._pages)
