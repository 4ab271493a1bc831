"""How much one visitor may ask of the site. docs/security.md lists these."""

import time

MESSAGE_CHARACTERS = 200_000
SYSTEM_PROMPT_CHARACTERS = 20_000
# Room for the longest message with every character escaped.
FRAME_CHARACTERS = 1_500_000
FRAMES_PER_SECOND = 20
FRAME_BURST = 300

# These apply only on a public site.
REPLIES_AT_ONCE = 3
MESSAGES_PER_MINUTE = 20
MESSAGES_PER_ADDRESS = 60
SOCKETS_PER_VISITOR = 20
SOCKETS_PER_ADDRESS = 100


class FrameRate:
    """A token bucket for one socket."""

    __slots__ = ("_checked_at", "_credit")

    def __init__(self) -> None:
        self._credit = float(FRAME_BURST)
        self._checked_at = time.monotonic()

    def allows(self, characters: int) -> bool:
        now = time.monotonic()
        earned = (now - self._checked_at) * FRAMES_PER_SECOND
        # A long frame weighs more, since it waits in memory for its turn at the database.
        self._credit = min(FRAME_BURST, self._credit + earned) - (1 + characters // 20_000)
        self._checked_at = now
        return self._credit >= 0
