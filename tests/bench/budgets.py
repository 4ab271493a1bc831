"""The cost of opening and closing a charge as the ledger grows: `uv run python -m tests.bench.budgets`.

Ten budgets are in force, and the history is all in the current month. Set TEST_DATABASE=postgresql for
PostgreSQL.
"""

import os
import statistics
import time
from datetime import timedelta

import django

SIZES = (1000, 1_000_000)
ROUNDS = 300
CHARGES_PER_SPENDER = 20


def grow(template, first, last):
    """Copies a charge, with the running sums that so many sessions, visitors and addresses would leave."""
    from django.db import connection

    fields = [field.column for field in template._meta.concrete_fields if not field.primary_key]
    columns = ", ".join(f'"{column}"' for column in fields)
    numbers = "WITH RECURSIVE n(i) AS (SELECT {} UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {})"
    spenders = numbers.format(first // CHARGES_PER_SPENDER, last // CHARGES_PER_SPENDER)
    with connection.cursor() as cursor:
        cursor.execute(
            f"{numbers.format(first, last)} INSERT INTO ledger_charge ({columns}) "
            f"SELECT {columns} FROM ledger_charge, n WHERE id = {template.pk}"
        )
        for kind in ("session", "visitor", "address"):
            cursor.execute(
                f"{spenders} INSERT INTO ledger_spend (payer, day, counted) "
                f"SELECT '{kind}:old' || i, day, counted FROM ledger_charge, n WHERE id = {template.pk}"
            )


def timed(work):
    start = time.perf_counter()
    result = work()
    return result, (time.perf_counter() - start) * 1000


def measure(books):
    from django.utils import timezone

    from chatsite.ledger import backlog, learning
    from chatsite.ledger.budgets import Spender, standings
    from chatsite.ledger.policy import current_policy

    budgets, times = current_policy().budgets, {"check": [], "open": [], "close": [], "learn and price": []}
    for _ in range(ROUNDS):
        charge, opening = timed(books.open)
        _, closing = timed(lambda charge=charge: books.close(charge))
        _, checking = timed(
            lambda charge=charge: standings(budgets, Spender.of(charge), timezone.localdate())
        )
        _, learning_ = timed(lambda: (learning.learn({books.model.pk}), backlog.price_some()))
        for name, value in zip(times, (checking, opening, closing, learning_), strict=True):
            times[name].append(value)
    return {name: statistics.median(values) for name, values in times.items()}


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    from django.core.management import call_command
    from django.db import connection

    from chatsite.ledger.budgets import Amounts, Spender, add_spend
    from chatsite.ledger.models import Budget
    from tests.ledger.books import Books

    call_command("migrate", verbosity=0)
    books = Books()
    for scope in Budget.Scope:
        for period in Budget.Period:
            books.budget("100000", scope=scope, period=period)
    template = books.reply()
    for days_ago in range(template.day.day):
        add_spend(Spender.of(template), template.day - timedelta(days_ago), Amounts(1, 1))
    results = []
    for before, size in zip((0, *SIZES), SIZES, strict=False):
        grow(template, before, size)
        # As PostgreSQL would by itself, and as SQLite would have long since.
        connection.cursor().execute(
            "ANALYZE" if connection.vendor == "postgresql" else "PRAGMA wal_checkpoint"
        )
        results.append(measure(books))
    print(f"{connection.vendor}, median ms at {SIZES[0]:,} and at {SIZES[1]:,} charges")
    for name, small in results[0].items():
        print(f"  {name}: {small:.3f}, {results[1][name]:.3f} ({results[1][name] / small:.2f} times)")
    connection.close()


if __name__ == "__main__":
    main()
