from django.db import migrations, models

FLAGS = ["refused", "filtered", "tool_call", "unknown_end", "empty"]


class Migration(migrations.Migration):
    """SQLite adds a nullable column, and changes choices, without copying the table."""

    dependencies = [("chat", "0003_fill_in_turns")]

    operations = [
        migrations.AddField("turn", "finish_reason", models.CharField(max_length=40, null=True)),
        migrations.AddField("turn", "sources", models.JSONField(null=True)),
        migrations.AlterField(
            "turn",
            "flag",
            models.CharField(
                blank=True, choices=[(each, each.replace("_", " ").title()) for each in FLAGS], max_length=12
            ),
        ),
    ]
