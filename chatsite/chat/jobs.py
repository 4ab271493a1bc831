"""Periodic work, and the seconds between runs."""

from chatsite import database
from chatsite.chat.deletion import delete_expired_chats
from chatsite.chat.erasing import ERASE_SECONDS, erase_deleted_text


async def apply_retention() -> None:
    await database.run_aside(delete_expired_chats)


JOBS = [(apply_retention, 3600.0), (erase_deleted_text, ERASE_SECONDS)]
