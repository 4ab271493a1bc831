"""Limits what one frozen server can hold up, and how long a frozen PostgreSQL can hold up a server.

The main thread has no limits. It runs migrations, the start-up and commands, and never a request or a job.
"""

import math
import threading
import time
from collections.abc import Iterable
from typing import Any, Self, cast

import psycopg
from django.db.backends.postgresql import base
from psycopg.abc import RV, PQGen
from psycopg.errors import IdleInTransactionSessionTimeout, ReadOnlySqlTransaction
from psycopg.pq import TransactionStatus

from chatsite import database

IDLE_SECONDS = 5.0
# A frozen server's other transactions must give up before its first is ended, or each would get the lock
# in turn. One that queues for a row can wait twice: for its place, and then for the row.
LOCK_SECONDS = 2.0
STATEMENT_SECONDS = 600.0
URGENT_ANSWER_SECONDS = 15.0
CHECK_SECONDS = 3.0

_OPERATORS_SOURCES = ("client", "user", "database", "database user")


def _wanted_milliseconds() -> dict[str, int]:
    seconds = {
        "idle_in_transaction_session_timeout": IDLE_SECONDS,
        # A transaction is not idle while PostgreSQL is sending it rows that it does not take.
        "tcp_user_timeout": IDLE_SECONDS,
        "lock_timeout": LOCK_SECONDS,
        "statement_timeout": STATEMENT_SECONDS,
    }
    return {name: round(value * 1000) for name, value in seconds.items()}


class LimitedConnection(psycopg.Connection[Any]):
    """Its limits are statements and not start-up options, which PgBouncer refuses."""

    local_limits: tuple[str, ...] = ()
    """Behind a pooler, what each transaction must begin with."""
    _limits: dict[str, int] | None = None
    _has_limits = False
    _one_died_at = -math.inf
    _answer_seconds: float | None = CHECK_SECONDS

    def set_limits(self, has_limits: bool) -> None:
        """Asks PostgreSQL nothing unless the connection is new, or passes to or from the main thread."""
        if has_limits != self._has_limits:
            self._apply(self._choose_limits() if self._limits is None else self._limits, has_limits)
            self._has_limits = has_limits
        if not has_limits:
            self._answer_seconds = None
        else:
            self._answer_seconds = URGENT_ANSWER_SECONDS if database.is_urgent.get() else self._slow_seconds

    def _choose_limits(self) -> dict[str, int]:
        """A tighter setting stays, and so does any that was made for this URL, role or database."""
        wanted = _wanted_milliseconds()
        query = "SELECT name, setting::int, source, pg_backend_pid() FROM pg_settings WHERE name = ANY(%s)"
        found = self.execute(query, [list(wanted)]).fetchall()
        # A pooler makes up the process id that it announces.
        self._is_behind_pooler = found[0][3] != self.info.backend_pid
        kept = {
            name: value
            for name, value, source, _ in found
            if source in _OPERATORS_SOURCES or 0 < value < wanted[name]
        }
        longest = (wanted | kept)["statement_timeout"]
        self._slow_seconds = longest / 1000 + CHECK_SECONDS if longest else None
        self._limits = {name: value for name, value in wanted.items() if name not in kept}
        return self._limits

    def _apply(self, limits: dict[str, int], has_limits: bool) -> None:
        if self._is_behind_pooler:
            # It may lend the session to anyone between two transactions.
            local = (f"SET LOCAL {name} = {value};" for name, value in limits.items())
            self.local_limits = tuple(local) if has_limits else ()
        else:
            chosen = limits if has_limits else dict.fromkeys(limits, "DEFAULT")
            self.execute("".join(f"SET {name} = {value};" for name, value in chosen.items()))

    def execute(self, *arguments: Any, **options: Any) -> Any:
        """Django uses cursors, so only the pool's health check and the statements above come here."""
        self._answer_seconds = CHECK_SECONDS
        return super().execute(*arguments, **options)

    def wait(self, gen: PQGen[RV], *arguments: Any, **options: Any) -> RV:
        try:
            return super().wait(self._unless_silent(gen), *arguments, **options)
        except (IdleInTransactionSessionTimeout, ReadOnlySqlTransaction) as error:
            # psycopg calls these internal errors, but a new connection mends them as it does any outage.
            self.close()
            raise psycopg.OperationalError(str(error)) from error

    def _unless_silent(self, exchange: PQGen[RV]) -> PQGen[RV]:
        """psycopg resumes an exchange when its socket is ready, and ten times a second while it is not."""
        heard_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                if is_ready := (yield wanted):
                    heard_at = time.monotonic()
                else:
                    self._give_up_if_silent(heard_at)
                wanted = exchange.send(is_ready)
        except StopIteration as end:
            return cast(RV, end.value)

    def _give_up_if_silent(self, since: float) -> None:
        """A slow report looks like a dead connection, so it goes by whether another has died meanwhile."""
        if self._answer_seconds is None:
            return
        if time.monotonic() - since > self._answer_seconds:
            LimitedConnection._one_died_at = time.monotonic()
        elif since > self._one_died_at:
            return
        self.close()
        raise psycopg.OperationalError("PostgreSQL has stopped answering")


class OneMessageCursor(psycopg.ClientCursor[Any]):
    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        connection = cast(LimitedConnection, self.connection)
        if not connection.local_limits or connection.info.transaction_status != TransactionStatus.IDLE:
            return super().execute(query, params, **options)
        super().execute("".join(connection.local_limits) + query, params, **options)
        for _ in connection.local_limits:
            self.nextset()
        return self

    def executemany(self, query: Any, params_seq: Iterable[Any], **_: Any) -> None:
        """psycopg's own is a pipeline, and PostgreSQL never ends one whose sender freezes halfway."""
        if statements := [self.mogrify(query, params) for params in params_seq]:
            self.execute(";".join(statements))


class DatabaseWrapper(base.DatabaseWrapper):
    def __init__(self, settings_dict: dict[str, Any], *arguments: Any, **options: Any) -> None:
        super().__init__(settings_dict, *arguments, **options)
        if isinstance(pool := settings_dict["OPTIONS"].get("pool"), dict):
            pool["connection_class"] = LimitedConnection

    def init_connection_state(self) -> None:
        if isinstance(self.connection, LimitedConnection):
            if issubclass(self.connection.cursor_factory, psycopg.ClientCursor):
                self.connection.cursor_factory = OneMessageCursor
            self.connection.set_limits(threading.current_thread() is not threading.main_thread())
        super().init_connection_state()
