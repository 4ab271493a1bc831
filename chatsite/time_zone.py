"""The site's time zone, as pages and emails name it."""

import datetime

from django.conf import settings
from django.utils import timezone


def zone_label() -> str:
    name = settings.TIME_ZONE
    if name.startswith("Etc/"):
        # These are fixed offsets, named with the opposite sign: Etc/GMT+5 is five hours behind UTC.
        return str(datetime.timezone(timezone.localtime().utcoffset() or datetime.timedelta()))
    return name.replace("_", " ")
