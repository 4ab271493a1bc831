from datetime import date, timedelta

import pytest
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from chatsite.console.dates import parse_day


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-25",
        " 2026/3/25 ",
        "2026.03.25",
        "20260325",
        "25.03.2026",
        "3/25/2026",
        "25 Mar 2026",
        "MARCH 25, 2026",
        "25-mar-2026",
        "2026年3月25日",
        "２０２６－０３－２５",
    ],
)
def test_a_date_is_read_as_people_spell_it(text):
    assert parse_day(text) == date(2026, 3, 25)


def test_today_and_yesterday_are_the_sites():
    assert (parse_day("Today"), parse_day("yesterday") + timedelta(1)) == (timezone.localdate(),) * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("03/04/2026", "could be 4 Mar 2026 or 3 Apr 2026"),
        ("2026-02-30", "is not a date"),
        ("2026-03", "is not a date"),
        ("25/03/26", "is not a date"),
        ("0001-01-01", "outside the years"),
        ("9999-12-31", "outside the years"),
    ],
)
def test_a_doubtful_date_is_refused_with_the_reason(text, message):
    with pytest.raises(ValueError, match=message):
        parse_day(text)


@given(st.dates(date(1970, 1, 1), date(2199, 12, 31)), st.sampled_from(["%Y-%m-%d", "%Y%m%d", "%d %B %Y"]))
def test_every_date_is_read_back(day, pattern):
    assert parse_day(day.strftime(pattern)) == day
