from django.apps.registry import Apps
from django.db import migrations


def lift(apps: Apps, schema_editor: object) -> None:
    """A blocked guest with no sessions gave both to an account, and nothing says which.

    The account stays blocked. Left on the guest, the block would return at the browser's next sign-in.
    """
    guests = apps.get_model("accounts", "Visitor").objects.exclude(key__startswith="user:")
    sessions = apps.get_model("ledger", "ChatSession").objects.filter(visitor__is_blocked=True)
    guests.filter(is_blocked=True).exclude(pk__in=sessions.values("visitor")).update(is_blocked=False)


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_links_forms_and_blocks"), ("ledger", "0001_initial")]

    operations = [migrations.RunPython(lift, migrations.RunPython.noop)]
