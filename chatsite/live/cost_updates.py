"""Tells open pages when a cost or the spending policy has changed, by this process or any other."""

from datetime import datetime, timedelta

from django.utils import timezone, translation

from chatsite import database
from chatsite.chat.models import Turn
from chatsite.ledger.models import Charge
from chatsite.ledger.policy import policy_stamp
from chatsite.live.endings import cost_frame
from chatsite.live.frames import encode
from chatsite.live.tabs import Tab, Tabs

# A change is stamped before it is committed, perhaps by a machine whose clock is behind.
_OVERLAP = timedelta(seconds=10)


class CostUpdates:
    def __init__(self, tabs: Tabs) -> None:
        self._tabs = tabs
        self._since = timezone.now()
        self._told: set[tuple[int, datetime | None]] = set()

    async def tell_pages(self) -> None:
        now = timezone.now()
        if pages := {key: list(self._tabs.pages_of(key)) for key in self._tabs.visitors_with_pages()}:
            for tab, frame in await database.run_aside(self._frames, pages):
                tab.deliver(frame)
            await _tell_of_policy([tab for tabs in pages.values() for tab in tabs if tab.policy])
        self._since = now

    def _frames(self, pages: dict[str, list[Tab]]) -> list[tuple[Tab, bytes]]:
        revised = Turn.objects.filter(charge__revised_at__gt=self._since - _OVERLAP)
        rows = list(revised.values_list("pk", "charge__revised_at", "charge__visitor__key"))
        frames = []
        for turn_id, revised_at, visitor_key in rows:
            if visitor_key in pages and (turn_id, revised_at) not in self._told:
                for charge in Charge.objects.select_related("turn").filter(turn=turn_id):
                    for tab in pages[visitor_key]:
                        with translation.override(tab.language):
                            frames.append((tab, encode(cost_frame(charge.turn, charge))))
        self._told = {(turn_id, revised_at) for turn_id, revised_at, _ in rows}
        return frames


async def _tell_of_policy(tabs: list[Tab]) -> None:
    if not tabs:
        return
    stamp = await database.run_aside(policy_stamp)
    for tab in tabs:
        if tab.policy != stamp:
            tab.policy = stamp
            tab.deliver(encode({"type": "policy", "policy": stamp}))
