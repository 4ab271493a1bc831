"""The quick queries must agree with the ORM."""

import uuid
from datetime import date, timedelta

import pytest
from django.forms.models import model_to_dict
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.ledger import rows
from chatsite.ledger.models import Charge, ChatSession


def inserted_charge(**fields):
    visitor = Visitor.objects.create(key=uuid.uuid4().hex)
    session = rows.insert(ChatSession(id=uuid.uuid4(), visitor=visitor))
    return rows.insert(Charge(session=session, visitor=visitor, day=date(2027, 1, 2), **fields))


def test_every_kind_of_column_makes_the_round_trip(db):
    charge = inserted_charge(pretend=True, cost=2**60, raw_usage={"文": ["'%s", None]}, detail="100% '\"")
    expected = model_to_dict(charge)
    assert model_to_dict(Charge.objects.get(pk=charge.pk)) == expected
    assert model_to_dict(rows.first(Charge, session=charge.session_id, lock=True)) == expected
    assert Charge.objects.filter(prices__isnull=True).exists()


def test_update_writes_only_the_named_columns_of_that_row(db):
    charge, other = inserted_charge(raw_usage={}), inserted_charge()
    charge.cost, charge.hold, charge.raw_usage, charge.revised_at = 5, 6, None, timezone.now()
    rows.update(charge, ["cost", "raw_usage", "revised_at"])
    stored = Charge.objects.order_by("id").values_list("cost", "hold", "revised_at")
    assert list(stored.filter(raw_usage__isnull=True)) == [
        (5, 0, charge.revised_at),
        (None, 0, other.revised_at),
    ]


def test_conditions(db):
    now = timezone.now()
    old, new = inserted_charge(created_at=now - timedelta(seconds=1)), inserted_charge(created_at=now)
    assert [tuple(row) for row in rows.values(Charge, ("id",), created_at__gte=now)] == [(new.pk,)]
    assert rows.first(Charge, session__in=[uuid.uuid4(), old.session_id], day__gte=date(2027, 1, 2))
    assert not rows.first(Charge, session__in=[old.session_id], day__gte=date(2027, 1, 3))
    assert rows.first(Charge, id__in=[]) is None


def test_a_condition_of_none_is_refused_since_it_would_match_nothing(db):
    with pytest.raises(ValueError, match="cost=None"):
        rows.first(Charge, cost=None)
