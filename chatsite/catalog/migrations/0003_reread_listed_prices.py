from django.apps.registry import Apps
from django.db import migrations
from django.utils import timezone

# Release 0.1.0 took a price's unit from its field's name, which is right only at these providers.
READ_RIGHTLY = ("openrouter", "groq", "together", "xai")
# From $0.005 to $1,000 per million tokens. A price in the wrong unit is a million times off.
PLAUSIBLE = (5 * 10**7, 10**13)


def reread_listed_prices(apps: Apps, schema_editor: object) -> None:
    listed = apps.get_model("catalog", "Price").objects.filter(source="listed")
    listed.exclude(model__provider__profile__in=READ_RIGHTLY).exclude(output__range=PLAUSIBLE).delete()
    apps.get_model("catalog", "Provider").objects.update(prices_due_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [("catalog", "0002_price_tiers")]

    operations = [migrations.RunPython(reread_listed_prices, migrations.RunPython.noop)]
