"""What this process has done since its jobs last looked, so that an idle job need not ask the database."""

from collections import deque
from typing import TypeVar

from chatsite.ledger.budgets import Spender, Standing
from chatsite.ledger.models import Charge

Item = TypeVar("Item")

_MOST_ITEMS = 2000


class PendingItems(deque[Item]):
    """Any thread adds, one job takes. In a process that runs no jobs, the oldest items fall out."""

    def __init__(self) -> None:
        super().__init__(maxlen=_MOST_ITEMS)

    def take(self) -> list[Item]:
        return [self.popleft() for _ in range(len(self))]


refusals: PendingItems[tuple[Standing, bool]] = PendingItems()
"""The budget that refused a message, and whether the money was pretend."""
spenders: PendingItems[Spender] = PendingItems()
models_used: PendingItems[int] = PendingItems()
models_awaited: PendingItems[int] = PendingItems()
"""Those with a charge that waits for a price or for a unit's rate."""
models_to_fit: PendingItems[int] = PendingItems()
"""Those with no price that have just reported a cost in dollars."""
models_priced: PendingItems[int] = PendingItems()
"""Those that have just been given a price."""


def note(charge: Charge) -> None:
    """A charge has closed, or its figures have changed."""
    spenders.append(Spender.of(charge))
    if charge.model_id is None:
        return
    can_fit = not charge.prices and charge.provider_cost and charge.cost
    (models_to_fit if can_fit else models_used).append(charge.model_id)
    if charge.cost is None:
        models_awaited.append(charge.model_id)
