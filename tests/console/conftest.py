from random import Random

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from chatsite.console.demo import history
from chatsite.console.reading import COST_REVIEWERS
from chatsite.console.views import base
from chatsite.ledger.models import Charge
from tests.support.site import PATIENCE


@pytest.fixture(autouse=True)
def patient_pages(monkeypatch):
    """On a busy machine, a page would give up on adding up a seeded history and answer 503."""
    monkeypatch.setattr(base, "CATCH_UP_SECONDS", PATIENCE)


@pytest.fixture
def operator(db):
    client = Client()
    client.force_login(User.objects.create_superuser("operator"))
    return client


@pytest.fixture
def reviewer(db):
    user = User.objects.create_user("reviewer", is_staff=True)
    user.groups.add(Group.objects.get(name=COST_REVIEWERS))
    client = Client()
    client.force_login(user)
    return client


@pytest.fixture
def seeded(db):
    list(history.seed(900, days=100))


@pytest.fixture
def mixed(seeded):
    """Real and pretend dollars, a provider's unit, and replies with no figure, all in the same sessions."""
    ids = list(Charge.objects.order_by("pk").values_list("pk", flat=True))
    Random(1).shuffle(ids)
    no_cost = {"cost": None, "provider_cost": None, "provider_unit": "", "prices": None, "basis": "unknown"}
    Charge.objects.filter(pk__in=ids[:700]).update(pretend=False, is_rolled_up=False)
    Charge.objects.filter(pk__in=ids[:60]).update(**no_cost)
    Charge.objects.filter(pk__in=ids[60:200]).update(
        cost=None, provider_cost=123_456_789, provider_unit="credits"
    )
    Charge.objects.filter(pk=ids[0]).update(status="streaming", input_tokens=None, output_tokens=None)
