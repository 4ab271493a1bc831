from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatsite.catalog.rates import MILLION, Rates
from chatsite.ledger.appraisal import in_dollars, with_margin
from chatsite.money import LARGEST_AMOUNT, UNITS_PER_USD, dollars, exact, parse_amount, rounded, to_units
from chatsite.upstream.events import Usage

amounts = st.integers(0, to_units(LARGEST_AMOUNT))
prices, counts = st.integers(0, 1000 * UNITS_PER_USD), st.integers(0, 2 * MILLION)
some_price, some_count = st.none() | prices, st.none() | counts
sources = st.sampled_from(["operator", "listed", "library", "fitted"])
rates = st.builds(Rates, sources, prices, prices, some_price, some_price, some_price, some_price)
usages = st.builds(Usage, counts, counts, some_count, some_count, some_count)


@given(amounts)
def test_exact_text_reads_back_as_the_same_amount(amount):
    assert parse_amount(exact(amount)) == amount
    assert "e" not in exact(amount).lower()


@given(amounts.filter(bool), st.sampled_from([2, 3]))
def test_rounded_amount_is_never_zero_and_keeps_its_leading_digits(amount, digits):
    shown = to_units(Decimal(rounded(amount, digits).replace(",", "")))
    assert shown
    assert abs(shown - amount) * 2 * 10 ** (digits - 1) <= amount


@pytest.mark.parametrize("text", ["2.5", " $2.50 ", "2.5 USD", "2.5usd", "$ 2.5", "25e-1", "02.500"])
def test_dollars_are_read_as_people_type_them(text):
    assert parse_amount(text) == 25 * 10**9


@pytest.mark.parametrize("text", ["", "-1", "2,5", "1,000", "nan", "inf", "1e99", "1e-20", "€2", "1_0", "٣"])
def test_what_is_not_plainly_dollars_is_refused_by_name(text):
    with pytest.raises(ValueError, match=repr(text)):
        parse_amount(text)


@given(st.text(max_size=30) | st.from_regex(r"\$?\d{0,40}\.?\d{0,40}(e-?\d{1,3})?", fullmatch=True))
def test_any_text_is_an_amount_in_range_or_a_value_error(text):
    try:
        amount = parse_amount(text)
    except ValueError:
        return
    assert 0 <= amount <= to_units(LARGEST_AMOUNT)


def test_firm_and_estimated_figures_look_different():
    amount = parse_amount("0.00019799")
    assert (dollars(amount), dollars(amount, approximate=True)) == ("$0.000198", "≈ $0.0002")


@given(rates, usages, counts, counts)
def test_no_mix_of_tokens_costs_more_than_the_bound(rates, usage, more_input, more_output):
    most = usage.input_tokens + more_input, usage.output_tokens + more_output
    assert 0 <= rates.cost(usage) <= rates.bound(*most) <= with_margin(rates).bound(*most)


@given(prices, prices, counts, counts)
def test_cost_is_the_exact_product_to_the_nearest_unit(input, output, prompt, completion):
    true_cost = Fraction(prompt * input + completion * output, MILLION)
    assert abs(Rates("operator", input, output).cost(Usage(prompt, completion)) - true_cost) <= Fraction(1, 2)


@given(st.integers(0, 10**13), st.integers(0, 10**12))
def test_a_unit_converts_to_the_nearest_unit_and_only_with_a_rate(figure, rate):
    assert abs(in_dollars(figure, "credit", rate) - Fraction(figure * rate, UNITS_PER_USD)) <= Fraction(1, 2)
    assert in_dollars(figure, "credit", None) is None
    assert in_dollars(figure, "USD", rate) == figure
