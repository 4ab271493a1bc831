import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatsite.ledger.models import Charge
from chatsite.metering.lengths import PastReply, Writing, until_cancelled, whole_reply


def finished(*lengths, hidden=0):
    """Written at 100 tokens a second, after a wait of two."""
    return [
        PastReply("complete", True, each + hidden, each, hidden, 2000, 2000 + 10 * each) for each in lengths
    ]


def stopped(replies, delivered, writing, first_token_ms=2000, duration_ms=3000, cause="visitor"):
    charge = Charge(
        delivered_tokens=delivered, first_token_ms=first_token_ms, duration_ms=duration_ms, cause=cause
    )
    return until_cancelled(replies, charge, delivered, writing, 0.2)


@pytest.mark.parametrize(
    ("lengths", "seen", "most", "expected"),
    [
        ((10, 200, 400), 50, 1000, 300),
        ((200, 4000), 50, 1000, 600),
        ((10,), 50, 1000, 400),
        ((), 900, 1000, 1000),
    ],
)
def test_whole_reply_is_the_mean_of_those_at_least_as_long_within_its_cap(lengths, seen, most, expected):
    assert whole_reply(finished(*lengths), seen, most) == expected


def test_lag_adds_tokens_at_the_replys_own_pace_or_at_first_at_the_models():
    assert stopped([], 500, Writing(500, 10)) == 510
    assert stopped(finished(900, 900), 1, Writing(0, 0)) == 21
    assert stopped(finished(900), 500, Writing(500, 10, has_stalled=True)) == 500


def test_replies_that_were_stopped_count_for_the_longer_ones():
    stops = [PastReply("stopped", False, 9999, 150)] * 2
    assert whole_reply(finished(100, 500) + stops, 0, 1000) == 400
    assert whole_reply(finished(100) + stops, 0, 1000) == 300


def test_lag_takes_a_reply_past_the_models_usual_end_only_while_few_have_shown_it():
    assert stopped(finished(104, 110) * 100, 100, Writing(100, 1)) == 107
    assert stopped(finished(102), 100, Writing(100, 1)) == 111
    assert stopped([finished(101)[0]._replace(status="truncated")] * 100, 100, Writing(100, 1)) == 120


def test_burst_is_believed_only_up_to_a_pace_that_the_model_has_kept_up():
    assert stopped([], 150, Writing(150, 0.002)) == 160
    assert stopped(finished(900, 900), 150, Writing(150, 0.002)) == 170


def test_stop_before_the_first_token_pays_for_what_the_lag_leaves_time_for():
    costs = [stopped(finished(900), 0, Writing(), None, waited) for waited in (500, 1900, 5000)]
    assert costs == [0, 10, 0]


def test_crash_adds_hidden_reasoning_and_what_came_after_the_last_checkpoint():
    assert stopped(finished(900, 900, hidden=1000), 500, Writing(), None, None, "crash") == 1570


def test_hidden_reasoning_counts_whole_once_text_has_come_and_in_part_before():
    replies = finished(900, hidden=1000)
    assert stopped(replies, 500, Writing(500, 10)) == 1510
    assert stopped(replies, 0, Writing(), first_token_ms=None, duration_ms=500) == 350


@given(st.lists(st.integers(0, 5000)), st.integers(0, 5000), st.integers(0, 5000), st.floats(0, 100))
def test_estimate_is_never_below_what_was_delivered(lengths, delivered, later, seconds):
    assert stopped(finished(*lengths), delivered, Writing(later, seconds)) >= delivered
    assert delivered <= whole_reply(finished(*lengths), delivered, 5000) <= 5000
