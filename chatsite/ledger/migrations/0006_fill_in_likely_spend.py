from collections import Counter
from typing import Any

from django.db import connection, migrations
from django.db.models import F, Min


def keep_budgets_as_caps(apps: Any, _editor: object) -> None:
    apps.get_model("ledger.Budget").objects.update(counts="worst")


def fill_in_likely_spend(apps: Any, _editor: object) -> None:
    """A stored charge's likely figure is its cost, where it has one."""
    spend, charges = (apps.get_model(f"ledger.{name}").objects for name in ("Spend", "Charge"))
    spend.update(likely=F("counted"), likely_held=F("held"))
    if not (since := spend.aggregate(day=Min("day"))["day"]):
        return
    reserved: Counter[tuple[str, Any]] = Counter()
    cut_short = charges.filter(day__gte=since, counted__gt=F("cost"))
    columns = ("pretend", "visitor", "address", "session", "day", "counted", "cost")
    for pretend, visitor, address, session, day, counted, cost in cut_short.values_list(*columns).iterator():
        for payer in ("site", f"visitor:{visitor}", f"address:{address}", f"session:{session.hex}"):
            reserved[f"pretend:{payer}" if pretend else payer, day] += counted - cost
    rows = spend.values_list("pk", "payer", "day").iterator()
    changes = [(reserved[payer, day], pk) for pk, payer, day in rows if (payer, day) in reserved]
    with connection.cursor() as cursor:
        cursor.executemany("UPDATE ledger_spend SET likely = likely - %s WHERE id = %s", changes)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_two_figures_and_corrections")]
    operations = [
        migrations.RunPython(keep_budgets_as_caps, migrations.RunPython.noop),
        migrations.RunPython(fill_in_likely_spend, migrations.RunPython.noop),
    ]
