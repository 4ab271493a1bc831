from typing import Any

from django.db import migrations
from django.db.models import Count, Min, OuterRef, Subquery
from django.db.models.functions import Coalesce

from chatsite.migrating import fill_in


def fill_in_providers(apps: Any, _editor: object) -> None:
    """From the charge's model or, if that was deleted, from a name that only one provider has."""
    Charge, Model, Provider = map(apps.get_model, ("ledger.Charge", "catalog.Model", "catalog.Provider"))
    of_model = Model.objects.filter(pk=OuterRef("model")).values("provider")
    named = Provider.objects.filter(name=OuterRef("provider_name")).values("name")
    only_one = named.annotate(count=Count("pk"), first=Min("pk")).filter(count=1).values("first")
    provider = Coalesce(Subquery(of_model), Subquery(only_one))
    fill_in(Charge.objects.filter(provider=None), "Naming each charge's provider", provider=provider)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("ledger", "0002_charge_provider")]
    operations = [migrations.RunPython(fill_in_providers, migrations.RunPython.noop)]
