from django.apps.registry import Apps
from django.db import migrations, models


def name_providers(apps: Apps, schema_editor: object) -> None:
    """Gives each source the provider of most of its charges, so that few have to be folded again."""
    charges = apps.get_model("ledger", "Charge").objects
    sources = apps.get_model("console", "Source").objects
    groups = charges.values_list("provider_name", "model_name", "provider_id")
    counted = groups.annotate(count=models.Count("*")).order_by("count")
    commonest = {(name, model): provider_id for name, model, provider_id, _ in counted}
    for (name, model), provider_id in commonest.items():
        sources.filter(provider=name, model=model).update(provider_id=provider_id or 0)
    apps.get_model("console", "FoldState").objects.update(checked_to=0)


class Migration(migrations.Migration):
    dependencies = [("console", "0002_recheck_entries"), ("ledger", "0003_fill_in_providers")]

    operations = [
        migrations.AddField("source", "provider_id", models.BigIntegerField(default=0)),
        migrations.AlterUniqueTogether("source", {("provider_id", "provider", "model", "pretend", "unit")}),
        migrations.RunPython(name_providers, migrations.RunPython.noop),
    ]
