from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery
from django.db.models.functions import JSONObject

from chatsite.migrating import fill_in


def copy_from_charges(apps: Any, _editor: object) -> None:
    charge = apps.get_model("ledger.Charge").objects.filter(pk=OuterRef("charge"))
    fill_in(
        apps.get_model("chat.Turn").objects.filter(created_at=None, charge__isnull=False),
        "Giving each message its time, status and model",
        **{name: Subquery(charge.values(name)) for name in ("created_at", "status", "model_name")},
        parameters=JSONObject(max_output_tokens=Subquery(charge.values("output_cap"))),
    )


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("chat", "0002_turn_without_charge")]
    operations = [migrations.RunPython(copy_from_charges, migrations.RunPython.noop)]
