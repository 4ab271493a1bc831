from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0003_reread_listed_prices"),
    ]

    operations = [
        migrations.AddField(
            model_name="model",
            name="refused_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="model",
            name="refused_window",
            field=models.PositiveIntegerField(editable=False, null=True),
        ),
    ]
