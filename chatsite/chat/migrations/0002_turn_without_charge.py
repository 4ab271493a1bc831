from typing import Any

import django.db.models.deletion
from django.db import migrations, models

from chatsite.migrating import batches

STATUSES = ["streaming", "complete", "truncated", "stopped", "abandoned", "failed"]


class InOneCopy(migrations.SeparateDatabaseAndState):
    """SQLite would copy every message for each of four operations, and double its file to do so."""

    reduces_to_sql = False

    def __init__(self, *operations: Any) -> None:
        super().__init__(database_operations=operations, state_operations=operations)

    def database_forwards(self, app_label: str, editor: Any, from_state: Any, to_state: Any) -> None:
        if editor.connection.vendor != "sqlite":
            super().database_forwards(app_label, editor, from_state, to_state)
            return
        old = from_state.apps.get_model("chat.Turn")
        kept = ", ".join(f'"{field.column}"' for field in old._meta.fields if field.name != "is_written")
        moves = batches(old.objects.all(), "Moving messages")
        editor.execute("ALTER TABLE chat_turn RENAME TO old_turn")
        editor.create_model(to_state.apps.get_model("chat.Turn"))
        for ids in moves:
            batch = "FROM old_turn WHERE id BETWEEN %s AND %s"
            editor.execute(
                f"INSERT INTO chat_turn ({kept}, status, model_name) SELECT {kept}, 'complete', '' {batch}",
                ids,
            )
            # The next batch takes the pages that this frees.
            editor.execute(f"DELETE {batch}", ids)
        editor.execute("DROP TABLE old_turn")


class Migration(migrations.Migration):
    dependencies = [("chat", "0001_initial"), ("ledger", "0003_fill_in_providers")]

    operations = [
        InOneCopy(
            migrations.RemoveField("turn", "is_written"),
            migrations.AddField(
                "turn",
                "status",
                models.CharField(
                    choices=[(each, each.title()) for each in STATUSES], default="complete", max_length=12
                ),
            ),
            migrations.AddField("turn", "model_name", models.CharField(blank=True, max_length=200)),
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
        )
    ]
