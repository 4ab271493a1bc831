"""The quick queries must agree with the ORM."""

import uuid
from datetime import date, timedelta

from django.forms.models import model_to_dict
from django.utils import timezone

from chatsite import rows
from chatsite.accounts.models import Visitor
from chatsite.ledger.models import Charge, ChatSession


def inserted_charge(**fields):
    visitor = rows.insert(Visitor(key=uuid.uuid4().hex))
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
    assert rows.exists(Charge, session__in=[uuid.uuid4(), old.session_id], day__gte=date(2027, 1, 2))
    assert not rows.exists(Charge, session__in=[old.session_id], day__gte=date(2027, 1, 3))
    assert rows.first(Charge, id__in=[]) is None


def test_update_many_skips_rows_that_fail_the_condition(db):
    charges = [inserted_charge(status=status) for status in ("streaming", "complete")]
    fresh = [(charge.pk, 7, "id") for charge in charges] + [(-number, 0, "") for number in range(1, 2000)]
    rows.update_many(Charge, ("delivered_tokens", "generation_id"), fresh[::-1], "status = 'streaming'")
    assert list(Charge.objects.order_by("id").values_list("delivered_tokens", flat=True)) == [7, 0]
