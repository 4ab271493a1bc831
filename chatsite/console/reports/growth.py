"""How a session's cost grew, reply by reply, and what it went on."""

from collections import Counter
from dataclasses import dataclass
from uuid import UUID

from chatsite.console.models import Entry
from chatsite.console.selection import Holdings
from chatsite.console.tally import Book, Tally
from chatsite.ledger.models import Charge


@dataclass(frozen=True)
class Step:
    number: int
    prompt_tokens: int
    on_input: int
    on_output: int


@dataclass(frozen=True)
class Growth:
    book: Book
    """The first of the site's books that the session has spent in. Amounts in others count as 0."""
    tally: Tally
    steps: list[Step]
    by_model: Counter[str]

    @property
    def on_input(self) -> int:
        return sum(step.on_input for step in self.steps)

    @property
    def on_output(self) -> int:
        return self.tally.amount - self.on_input

    @property
    def longest_prompt(self) -> int:
        return max((step.prompt_tokens for step in self.steps), default=0)

    @property
    def dearest(self) -> Step:
        return max(self.steps, key=lambda step: step.on_input + step.on_output)

    @property
    def dearest_model(self) -> tuple[str, int]:
        return self.by_model.most_common(1)[0]


def growth(session: UUID) -> Growth:
    entries = Entry.objects.filter(pk__in=Charge.objects.filter(session=session).values("pk")).order_by("pk")
    rows = list(entries.values_list("kind", "amount", "input_tokens", "output_tokens", "token_price"))
    holdings = Holdings.load()
    replies = [(holdings.kinds[row[0]], row[1:]) for row in rows if row[0] in holdings.kinds]
    used = {Book(kind.pretend, kind.unit) for kind, (amount, *_) in replies if amount}
    book = next((book for book in holdings.books if book in used), holdings.books[0])
    steps, tallies, by_model = [], [], Counter[str]()
    for number, (kind, (billed, prompt, output, price)) in enumerate(replies, 1):
        amount = billed if Book(kind.pretend, kind.unit) == book else 0
        on_output = min(amount, output * price)
        steps.append(Step(number, prompt, amount - on_output, on_output))
        tallies.append(kind.tally(1, amount, prompt, output))
        by_model[kind.model] += amount
    return Growth(book, Tally.sum(tallies), steps, by_model)
