"""Periodic work, and the seconds between runs."""

from chatsite.live.cost_updates import CostUpdates
from chatsite.live.hub import hub
from chatsite.live.receivers import run_hub
from chatsite.live.remote import RENEW_SECONDS
from chatsite.metering.meter import CHECKPOINT_SECONDS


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
