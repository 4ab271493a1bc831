from django.db import migrations, models

import chatsite.fields


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="price",
            name="is_certain",
            field=models.BooleanField(default=True, editable=False),
        ),
        migrations.AddField(
            model_name="price",
            name="search",
            field=chatsite.fields.MoneyField(blank=True, null=True, verbose_name="fee per search"),
        ),
        migrations.AddField(
            model_name="price",
            name="tiers",
            field=models.JSONField(default=list, editable=False),
        ),
        migrations.AddField(
            model_name="provider",
            name="library_date",
            field=models.DateField(editable=False, null=True),
        ),
        migrations.AlterField(
            model_name="price",
            name="source",
            field=models.CharField(
                choices=[
                    ("operator", "set by the operator"),
                    ("self_hosted", "free on your own server"),
                    ("listed", "the provider's model list"),
                    ("library", "genai-prices"),
                    ("fitted", "fitted to reported charges"),
                ],
                default="operator",
                max_length=20,
            ),
        ),
    ]
