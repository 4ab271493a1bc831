"""How a session's cost grew, reply by reply, and what it went on."""

from collections import Counter
from dataclasses import dataclass
from uuid import UUID

from chatsite.console.models import Entry
from chatsite.console.selection import LedgerContents
from chatsite.console.stats import Currency, ReplyStats
from chatsite.ledger.models import Charge


@dataclass(frozen=True)
class ReplyCost:
    number: int
    prompt_tokens: int
    on_input: int
    on_output: int


@dataclass(frozen=True)
class SessionCosts:
    currency: Currency
    """The first of the site's currencies that the session has spent in. Amounts in others count as 0."""
    stats: ReplyStats
    steps: list[ReplyCost]
    by_model: Counter[str]

    @property
    def on_input(self) -> int:
        return sum(step.on_input for step in self.steps)

    @property
    def on_output(self) -> int:
        return self.stats.amount - self.on_input

    @property
    def longest_prompt(self) -> int:
        return max((step.prompt_tokens for step in self.steps), default=0)

    @property
    def dearest(self) -> ReplyCost:
        return max(self.steps, key=lambda step: step.on_input + step.on_output)

    @property
    def dearest_model(self) -> tuple[str, int]:
        return self.by_model.most_common(1)[0]


def growth(session: UUID) -> SessionCosts:
    entries = Entry.objects.filter(pk__in=Charge.objects.filter(session=session).values("pk")).order_by("pk")
    rows = list(entries.values_list("kind", "amount", "input_tokens", "output_tokens", "token_price"))
    contents = LedgerContents.load()
    replies = [(contents.kinds[row[0]], row[1:]) for row in rows if row[0] in contents.kinds]
    used = {Currency(kind.pretend, kind.unit) for kind, (amount, *_) in replies if amount}
    currency = next(
        (currency for currency in contents.currencies if currency in used), contents.currencies[0]
    )
    steps, each_reply, by_model = [], [], Counter[str]()
    for number, (kind, (billed, prompt, output, price)) in enumerate(replies, 1):
        amount = billed if Currency(kind.pretend, kind.unit) == currency else 0
        on_output = min(amount, output * price)
        steps.append(ReplyCost(number, prompt, amount - on_output, on_output))
        each_reply.append(kind.stats(1, amount, prompt, output))
        by_model[kind.model] += amount
    return SessionCosts(currency, ReplyStats.sum(each_reply), steps, by_model)
