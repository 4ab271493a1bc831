import random
from dataclasses import replace

import pytest

from chatsite.catalog.models import Price
from chatsite.catalog.rates import Rates
from chatsite.ledger import learning
from chatsite.ledger.appraisal import with_margin
from chatsite.ledger.fitting import Paid, refit
from chatsite.ledger.policy import current_policy
from chatsite.money import exact
from chatsite.money import parse_amount as usd
from chatsite.upstream.events import Usage
from tests.ledger.books import Books, usage

GLM = Rates("fitted", usd("0.82"), usd("2.55"))
VARIED = [(12, 77), (40, 310), (420, 150), (9, 25), (900, 480), (150, 90)]


def paid(rates, *counts):
    return [Paid(Usage(*each), rates.cost(Usage(*each))) for each in counts]


def test_three_replies_give_the_exact_price():
    assert refit(None, paid(GLM, (2, 77), (5, 120), (9, 64))) == GLM


@pytest.mark.parametrize(
    "counts",
    [[], VARIED[:1], VARIED[:2], VARIED[:2] * 10, [(10, 100), (20, 200), (30, 300), (70, 700)]],
    ids=["none", "one", "two", "repeats", "collinear"],
)
def test_samples_that_do_not_pin_a_price_down_give_none(counts):
    assert refit(None, paid(GLM, *counts)) is None


def test_charges_of_zero_do_not_make_a_model_free():
    assert refit(None, paid(Rates("fitted", 0, 0), *VARIED)) is None


def test_fee_per_request_is_told_from_the_token_prices():
    rates = replace(GLM, request=usd("0.005"))
    assert refit(None, paid(rates, *VARIED)) == rates


def test_cached_input_gets_its_own_price():
    rates = replace(GLM, cached_input=usd("0.082"))
    assert refit(None, paid(rates, *VARIED[:2], (2000, 90, 1792), (3100, 400, 2048))) == rates


def test_steady_share_of_cached_input_does_not_make_input_look_cheap():
    counts = [(prompt * 10, output, prompt * 9) for prompt, output in VARIED]
    assert refit(None, paid(replace(GLM, cached_input=0), *counts)) is None


def test_price_that_proves_too_low_goes_at_once_and_the_new_one_follows():
    dearer, old = Rates("fitted", usd("3"), usd("15")), paid(GLM, *VARIED)
    new = paid(dearer, (33, 200), (700, 41), (15, 333), (260, 260))
    assert refit(GLM, new[:1] + old) is None
    assert refit(None, new + old) == dearer


def test_one_discounted_reply_leaves_the_price_alone():
    assert refit(GLM, [Paid(Usage(5000, 100), 1), *paid(GLM, *VARIED)]) is GLM


@pytest.mark.parametrize("trouble", ["none", "grid", "noise", "change", "outlier"])
def test_any_price_that_is_fitted_is_near_the_truth_and_its_hold_is_a_bound(trouble):
    fitted = near = 0
    for seed in range(300):
        chance = random.Random(seed)
        input = usd(f"{10 ** chance.uniform(-1.3, 1):.3f}")
        truth = Rates("fitted", input, input * chance.randint(1, 8), input // 10)
        longest, caches = chance.choice([20, 300, 5000]), chance.random() < 0.3
        prompts = [chance.randint(5, longest) for _ in range(chance.randint(3, 30))]
        counts = [(each, chance.randint(20, 900), chance.randint(0, each) * caches) for each in prompts]
        samples = [_troubled(each, age, trouble, chance) for age, each in enumerate(paid(truth, *counts))]
        if found := refit(None, samples):
            fitted += 1
            near += abs(found.input / truth.input - 1) < 0.15 and abs(found.output / truth.output - 1) < 0.1
            for extreme in ((100_000, 1), (1, 4096)):
                assert with_margin(found).bound(*extreme) >= truth.bound(*extreme), seed
    assert fitted >= {"none": 280, "noise": 30}.get(trouble, 100)
    assert near >= 0.98 * fitted


def _troubled(sample, age, trouble, chance):
    factor = {
        "noise": chance.uniform(0.97, 1.03),
        "change": 0.3 if age > 5 else 1,
        "outlier": 1 + 4 * (age == 7),
    }
    cost = round(sample.cost * factor.get(trouble, 1))
    return Paid(sample.usage, cost + -cost % usd("0.000002") if trouble == "grid" else cost)


def reply_at(books, rates, counts, **unit):
    for each in paid(rates, *counts):
        books.reply(usage(each.usage.input_tokens, each.usage.output_tokens, exact(each.cost), **unit))
    learning.learn({books.model.pk})


def test_fitted_price_is_stored_once_and_yields_to_any_other(unpriced):
    reply_at(unpriced, GLM, VARIED[:3])
    assert current_policy().model(None).rates == GLM
    stored_at = Price.objects.get().updated_at
    reply_at(unpriced, GLM, VARIED[3:])
    assert Price.objects.get().updated_at == stored_at
    unpriced.set_price("1", "2", "library")
    assert current_policy().model(None).rates.source == "library"


def test_our_own_estimates_are_never_fitted_to(unpriced):
    unpriced.set_price("1", "2")
    for counts in VARIED:
        unpriced.reply(usage(*counts))
    Price.objects.all().delete()
    learning.learn({unpriced.model.pk})
    assert not Price.objects.exists()


def test_figures_in_a_unit_are_fitted_at_the_current_rate(db):
    books = Books("genmux", price=None)
    reply_at(books, GLM, VARIED, unit="genmux unit")
    assert not Price.objects.exists()
    for rate in (2, 10):
        books.set_unit_rate(str(rate))
        learning.learn({books.model.pk})
        assert Price.objects.get().output == GLM.output * rate
