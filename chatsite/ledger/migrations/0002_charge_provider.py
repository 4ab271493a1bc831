import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0001_initial"),
        ("ledger", "0001_initial"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="charge",
            name="one_running_reply_per_session",
        ),
        migrations.AddField(
            model_name="charge",
            name="provider",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="charges",
                to="catalog.provider",
            ),
        ),
        migrations.AlterField(
            model_name="charge",
            name="stop_request",
            field=models.CharField(
                blank=True,
                choices=[
                    ("visitor", "Visitor"),
                    ("operator", "Operator"),
                    ("paused", "Paused"),
                    ("blocked", "Blocked"),
                    ("deleted", "Deleted"),
                    ("disconnected", "Disconnected"),
                    ("signed_out", "Signed Out"),
                    ("shutdown", "Shutdown"),
                    ("crash", "Crash"),
                ],
                max_length=20,
            ),
        ),
    ]
