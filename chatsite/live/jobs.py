"""Periodic work, and the seconds between runs."""

import asyncio
from functools import partial
from typing import Any

from chatsite.accounts.signals import access_changed
from chatsite.chat.signals import chat_changed
from chatsite.ledger.signals import stop_requested
from chatsite.live.cost_updates import CostUpdates
from chatsite.live.frames import Frame
from chatsite.live.hub import hub
from chatsite.live.remote import RENEW_SECONDS
from chatsite.metering.meter import CHECKPOINT_SECONDS


async def run_hub() -> None:
    """For as long as the process serves, carries signals raised on any thread to the hub's event loop."""
    loop = asyncio.get_running_loop()

    def publish(kind: str, **fields: Any) -> None:
        loop.call_soon_threadsafe(partial(hub.publish, kind, **fields))

    def on_stop(charge_ids: list[int], reason: str, **_: object) -> None:
        publish("stop_charges", ids=charge_ids, reason=str(reason))

    def on_access(visitor_key: str, **_: object) -> None:
        publish("access", visitor=visitor_key)

    def on_change(visitor_key: str, frame: Frame, **_: object) -> None:
        publish("activity", visitor=visitor_key, frame=frame)

    # Signals hold their receivers weakly, so these last as long as this call.
    stop_requested.connect(on_stop)
    access_changed.connect(on_access)
    chat_changed.connect(on_change)
    await asyncio.gather(hub.meter.pacer.run(), hub.peers.run())


async def renew_remote_listeners() -> None:
    hub.remote_listeners.expire()
    hub.remote_stops.tell_again()
    await hub.remote_replies.renew()


JOBS = [
    (run_hub, 1.0),
    (hub.meter.checkpoint, CHECKPOINT_SECONDS),
    (renew_remote_listeners, RENEW_SECONDS),
    (hub.remote_stops.store_again, RENEW_SECONDS),
    (CostUpdates(hub.tabs).tell_pages, 1.0),
]
