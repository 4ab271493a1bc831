"""The one pretend account: its balance and its bill."""

import time
from collections import OrderedDict
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any

from chatsite.gateway.dialects import DOLLAR, INPUT_PRICE, OUTPUT_PRICE, Dialect

CALLS_KEPT = 20_000


@dataclass(slots=True)
class CallRecord:
    id: str
    model: str
    protocol: str
    request_bytes: int
    cap: int | None
    prompt_tokens: int
    number: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0
    delivered_tokens: int = 0
    debited: int = 0
    outcome: str | None = None
    started_at: float = field(default_factory=time.time)
    disconnected_at: float | None = None
    ended_at: float | None = None

    @property
    def cost(self) -> int:
        return self.prompt_tokens * INPUT_PRICE + self.completion_tokens * OUTPUT_PRICE

    def token_counts(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": self.completion_tokens,
            "total_tokens": self.prompt_tokens + self.completion_tokens,
        }


class CreditAccount:
    """Debits token by token, so that simultaneous calls cannot overdraw it."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.balance: int | None = None
        self.total_cost = 0
        self.total_calls = 0
        self.running = 0
        self._calls: OrderedDict[str, CallRecord] = OrderedDict()

    def set_balance(self, dollars: str | None) -> None:
        step = self.dialect.balance_step
        self.balance = None if dollars is None else int(Decimal(dollars) * DOLLAR) // step * step

    def open(self, call: CallRecord) -> None:
        if not self._covers(call, call.cost + OUTPUT_PRICE):
            raise self.dialect.out_of_credit()
        call.number = self.total_calls
        self.total_calls += 1
        self.running += 1
        self._calls[call.id] = call
        if len(self._calls) > CALLS_KEPT:
            self._calls.popitem(last=False)
        self._debit(call, call.cost)

    def charge(self, call: CallRecord, tokens: int) -> bool:
        """Bills more output, or returns False if the balance does not cover it."""
        if not self._covers(call, call.cost + tokens * OUTPUT_PRICE):
            return False
        call.completion_tokens += tokens
        self._debit(call, tokens * OUTPUT_PRICE)
        return True

    def close(self, call: CallRecord) -> None:
        call.ended_at = time.time()
        self.running -= 1

    def find(self, call_id: str) -> CallRecord | None:
        return self._calls.get(call_id)

    def calls(self, start: int = 0, limit: int = CALLS_KEPT) -> list[CallRecord]:
        """The kept calls from number `start` on, oldest first."""
        skipped = max(0, start - (self.total_calls - len(self._calls)))
        return list(islice(self._calls.values(), skipped, skipped + limit))

    def _due(self, call: CallRecord, cost: int) -> int:
        """What is still to be debited when the call's cost, rounded up to the grid, is `cost`."""
        return cost + -cost % self.dialect.balance_step - call.debited

    def _covers(self, call: CallRecord, cost: int) -> bool:
        return self.balance is None or self._due(call, cost) <= self.balance

    def _debit(self, call: CallRecord, added_cost: int) -> None:
        due = self._due(call, call.cost)
        call.debited += due
        self.total_cost += added_cost
        if self.balance is not None:
            self.balance -= due
