from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0003_fill_in_providers"),
    ]

    operations = [
        migrations.AddField(
            model_name="audit",
            name="matched",
            field=models.IntegerField(default=0),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="is_dismissed",
            field=models.BooleanField(default=False, verbose_name="dismissed"),
        ),
        migrations.AddField(
            model_name="discrepancy",
            name="possible_charges",
            field=models.JSONField(default=list),
        ),
    ]
