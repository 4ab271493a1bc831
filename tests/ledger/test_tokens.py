import random
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatsite.gateway import samples as texts
from chatsite.gateway.scripted import TOKEN
from chatsite.ledger import learning, tokens
from chatsite.ledger.calibration import Sample, calibrated
from chatsite.ledger.policy import current_policy
from tests.bench import estimates
from tests.ledger.books import usage

CORPORA = {
    "English": texts.PROSE * 8,
    "Chinese": texts.CHINESE * 20,
    "code": Path(textwrap.__file__).read_text().partition("def _split(")[2],
}


def count(text):
    return len(TOKEN.findall(text))


def passage(chance, kind):
    length = chance.randint(600, 1200) // (3 if kind == "Chinese" else 1)
    start = chance.randrange(len(CORPORA[kind]) - length)
    return CORPORA[kind][start : start + length]


def taught(kinds, *, hidden=30, unseen=lambda chance: 0, reported=False, calibration=None, first_id=1):
    chance, calibration, samples = random.Random(1), calibration or {}, []
    for number, kind in enumerate(kinds, first_id):
        prompt, answer, extra = (
            passage(chance, kind)[: chance.randint(10, 80)],
            passage(chance, kind),
            unseen(chance),
        )
        sizes = (tokens.measure(prompt), 1, tokens.measure(answer))
        samples.append(
            Sample(number, *sizes, count(prompt) + hidden, count(answer) + extra, extra * reported)
        )
        calibration, _ = calibrated(calibration, samples[-20:])
    return calibration


def mean_error(calibration, kind):
    chance = random.Random(2)
    tests = [passage(chance, kind) for _ in range(20)]
    return (
        sum(abs(tokens.estimate(tokens.measure(each), calibration) / count(each) - 1) for each in tests) / 20
    )


@given(st.text(), st.text())
def test_sizes_add_up_but_for_one_run_cut_in_two(first, second):
    parts, whole = tokens.add(map(tokens.measure, (first, second))), tokens.measure(first + second)
    assert sum(abs(a - b) for a, b in zip(parts, whole, strict=True)) <= 1
    assert tokens.add(map(tokens.measure, (first + "\n", second))) == tokens.measure(f"{first}\n{second}")


def test_any_visible_text_is_at_least_a_token():
    assert tokens.estimate(tokens.measure(""), {}) == 0
    for text in ("a", " ", "é", "你", "🌍", "\ud83d"):
        assert tokens.estimate(tokens.measure(text), {}) >= 1


@pytest.mark.skipif(not estimates.STREAMS.is_dir(), reason="../shared is not beside this checkout")
def test_recorded_replies_are_estimated_within_a_tenth_with_no_calibration():
    found = {name: estimate / billed for name, estimate, billed in estimates.score_recordings()}
    assert len(found) >= 3
    assert all(0.9 <= ratio <= 1.1 for ratio in found.values()), found


@pytest.mark.parametrize("kind", CORPORA)
def test_a_few_replies_teach_another_tokenizer(kind):
    assert mean_error(taught([*CORPORA] * 3), kind) < 0.07 < mean_error({}, kind)


def test_one_language_is_not_forgotten_during_another():
    assert mean_error(taught(["Chinese"] * 3 + ["English"] * 200), "Chinese") < 0.05


@pytest.mark.parametrize("hidden", [0, 199, 3000])
def test_hidden_prompt_is_learnt_and_allowed_for(hidden):
    calibration = taught(["English"] * 20, hidden=hidden)
    prompt = tokens.estimate_prompt(tokens.NO_TEXT, 1, calibration) + tokens.hidden_prompt(calibration)
    assert prompt == pytest.approx(hidden, abs=8, rel=0.05)
    assert hidden <= calibration["most_hidden"] <= 2 * hidden
    assert mean_error(calibration, "English") < 0.05


@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("most", [400, 4000])
def test_hidden_reasoning_does_not_skew_the_weights(reported, most):
    calibration = taught(["English"] * 60, unseen=lambda chance: chance.randint(20, most), reported=reported)
    assert mean_error(calibration, "English") < 0.1


def test_commonest_han_characters_are_weighed_apart_from_the_rest():
    chance = random.Random(3)
    shares = [(chance.randint(10, 90), chance.randint(10, 90)) for _ in range(10)]
    samples = [
        Sample(
            number, tokens.NO_TEXT, 1, tokens.measure("的" * common + "饺" * rare), 7, common + 3 * rare, 0
        )
        for number, (common, rare) in enumerate(shares, 1)
    ]
    calibration, _ = calibrated({}, samples)
    for text, truth in (("我们是" * 50, 150), ("茶叶" * 50, 300)):
        assert tokens.estimate(tokens.measure(text), calibration) == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(("deltas_for_200_tokens", "counts_deltas"), [(199, True), (1000, False)])
def test_deltas_bound_an_estimate_only_where_they_hold_whole_tokens(
    books, deltas_for_200_tokens, counts_deltas
):
    assert books.stopped(deltas=70).output_tokens == 50
    books.close(books.open(), deltas=deltas_for_200_tokens)
    learning.learn({books.model.pk})
    assert books.stopped(deltas=70).output_tokens == (70 if counts_deltas else 50)
    assert books.stopped(deltas=10).output_tokens == 50


def test_workers_reload_their_terms_only_while_estimates_still_move(books):
    revisions = []
    for _ in range(12):
        books.reply(usage(160, 230))
        learning.learn({books.model.pk})
        revisions.append(current_policy().revision)
    assert len(set(revisions[3:])) == 1
    assert books.open().input_estimate == pytest.approx(160, rel=0.04)
    assert tokens.estimate(tokens.measure("word " * 200), current_policy().model(None).calibration) > 215
