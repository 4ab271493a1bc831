"""manage.py, with Django's clock starting at the moment in TEST_NOW."""

import os
from datetime import UTC, datetime

from django.utils import timezone

shift = datetime.fromisoformat(os.environ["TEST_NOW"]) - datetime.now(UTC)
timezone.now = lambda: datetime.now(UTC) + shift

from chatsite.cli import main  # noqa: E402

main()
