"""Periodic work, and the seconds between runs."""

from chatsite import database
from chatsite.chat.retention import delete_expired_chats


async def apply_retention() -> None:
    await database.run_aside(delete_expired_chats)


JOBS = [(apply_retention, 3600.0)]
