"""Periodic work, and the seconds between runs."""

from chatsite import database
from chatsite.chat import checkpoints
from chatsite.chat.retention import delete_expired_chats
from chatsite.live import remote
from chatsite.live.cost_updates import CostUpdates
from chatsite.live.hub import hub
from chatsite.live.receivers import run_hub


async def renew_remote_listeners() -> None:
    hub.hosting.expire()
    await hub.following.renew()


async def apply_retention() -> None:
    await database.run_aside(delete_expired_chats)


JOBS = [
    (run_hub, 1.0),
    (hub.checkpoints.save_all, checkpoints.INTERVAL_SECONDS),
    (renew_remote_listeners, remote.RENEW_SECONDS),
    (CostUpdates(hub.tabs).tell_pages, 1.0),
    (apply_retention, 3600.0),
]
