import pytest
from django.core.management import call_command

from chatsite import config
from chatsite.catalog.models import Origin, Provider
from chatsite.money import parse_amount as usd
from tests.ledger.books import Books

pytestmark = pytest.mark.django_db(transaction=True)


def first_provider(books, **changes):
    variables = {"BASE_URL": books.provider.base_url, "MODEL": "scripted", "PRICE_INPUT": "1"}
    variables |= {"PRICE_OUTPUT": "2"} | changes
    return config.parse({f"CHATSITE_{name}": value for name, value in variables.items()}).provider


def test_prices_from_the_environment_fill_a_gap_and_replace_nothing(configure, capsys):
    books = Books(price=None, origin=Origin.ENVIRONMENT)
    charge = books.reply()
    for output in ("2", "50"):
        configure(provider=first_provider(books, PRICE_OUTPUT=output))
        call_command("reconcile")
    charge.refresh_from_db()
    assert (charge.cost, books.model.rates().output) == (usd("0.0005"), usd("2"))
    assert capsys.readouterr().out == "Settled: 0. Priced: 1.\nSettled: 0. Priced: 0.\n"


def test_another_providers_environment_changes_nothing(configure):
    books = Books(price=None, origin=Origin.ENVIRONMENT)
    configure(provider=first_provider(books, BASE_URL="http://127.0.0.1:9/other", UNIT_RATE="3"))
    call_command("reconcile")
    assert books.model.rates() is None
    assert list(Provider.objects.values_list("unit_rate", "is_enabled")) == [(None, True)]
