import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import chatsite.fields


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0004_match_and_dismiss_discrepancies"),
    ]

    operations = [
        migrations.CreateModel(
            name="Correction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="when")),
                ("operator", models.CharField(max_length=150)),
                (
                    "action",
                    models.CharField(
                        choices=[
                            ("reprice", "Reprice at today's prices and unit rates"),
                            ("release", "Release what caps have only reserved"),
                        ],
                        max_length=12,
                    ),
                ),
                ("chosen", models.TextField(verbose_name="charges chosen")),
                ("changed", models.IntegerField(default=0, verbose_name="charges changed")),
                ("cost_change", chatsite.fields.MoneyField(default=0)),
                ("counted_change", chatsite.fields.MoneyField(default=0)),
            ],
            options={
                "default_permissions": ("add", "view"),
            },
        ),
        migrations.AddField(
            model_name="budget",
            name="counts",
            field=models.CharField(
                blank=True,
                choices=[
                    ("", "the usual: a cap for the site or an address, else an allowance"),
                    ("likely", "the likely cost (an allowance)"),
                    ("worst", "the worst case (a hard cap)"),
                ],
                db_default="",
                default="",
                help_text="A cap counts the most that a stopped reply can have cost, so the bill cannot pass it. An allowance counts the cost that the page shows. It also refuses a message that would take the worst case past five times its amount, so that stops cannot run up a bill.",
                max_length=12,
            ),
        ),
        migrations.AddField(
            model_name="charge",
            name="bills_after_stop",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="charge",
            name="is_released",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="charge",
            name="likely",
            field=chatsite.fields.MoneyField(null=True),
        ),
        migrations.AddField(
            model_name="charge",
            name="output_bound",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="controls",
            name="time_zone",
            field=models.CharField(blank=True, db_default="", default="", editable=False, max_length=64),
        ),
        migrations.AddField(
            model_name="spend",
            name="likely",
            field=chatsite.fields.MoneyField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="spend",
            name="likely_held",
            field=chatsite.fields.MoneyField(db_default=0, default=0),
        ),
        migrations.CreateModel(
            name="EarlierFigures",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "basis",
                    models.CharField(
                        choices=[
                            ("reported", "Reported"),
                            ("settled", "Settled"),
                            ("computed", "Computed"),
                            ("estimated", "Estimated"),
                            ("unknown", "Unknown"),
                        ],
                        max_length=12,
                    ),
                ),
                ("cost", chatsite.fields.MoneyField(null=True)),
                ("ceiling", chatsite.fields.MoneyField(null=True)),
                ("counted", chatsite.fields.MoneyField()),
                ("prices", models.JSONField(null=True)),
                ("unit_rate", chatsite.fields.MoneyField(null=True)),
                (
                    "charge",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="earlier",
                        to="ledger.charge",
                    ),
                ),
                (
                    "correction",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="earlier",
                        to="ledger.correction",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
    ]
