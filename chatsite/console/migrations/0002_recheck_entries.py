from django.apps.registry import Apps
from django.db import migrations


def recheck(apps: Apps, schema_editor: object) -> None:
    """Release 0.1.0 priced output tokens another way. The fold finds and replaces the entries that differ."""
    apps.get_model("console", "FoldState").objects.update(checked_to=0)


class Migration(migrations.Migration):
    dependencies = [("console", "0001_initial")]

    operations = [
        migrations.RenameField("foldstate", "redated_to", "checked_to"),
        migrations.RunPython(recheck, migrations.RunPython.noop),
    ]
