import django.db.models.deletion
from django.db import migrations, models

from chatsite.migrating import announce

STATUSES = ["streaming", "complete", "truncated", "stopped", "abandoned", "failed"]


class Migration(migrations.Migration):
    dependencies = [("chat", "0001_initial"), ("ledger", "0003_fill_in_providers")]

    operations = [
        announce("chat.Turn", "Reshaping messages, step 1 of 4"),
        migrations.RemoveField("turn", "is_written"),
        announce("chat.Turn", "Reshaping messages, step 2 of 4"),
        migrations.AddField(
            "turn",
            "status",
            models.CharField(
                choices=[(each, each.title()) for each in STATUSES], default="complete", max_length=12
            ),
        ),
        announce("chat.Turn", "Reshaping messages, step 3 of 4"),
        migrations.AddField("turn", "model_name", models.CharField(blank=True, max_length=200)),
        announce("chat.Turn", "Reshaping messages, step 4 of 4"),
        migrations.AlterField(
            "turn",
            "charge",
            models.OneToOneField(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="turn",
                to="ledger.charge",
            ),
        ),
        migrations.AddField("turn", "created_at", models.DateTimeField(null=True)),
        migrations.AddField("turn", "parameters", models.JSONField(null=True)),
    ]
