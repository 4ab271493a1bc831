"""One model id at several providers, and deleting a provider."""

import html
import re
from importlib import import_module

import pytest
from django.apps import apps

from chatsite.catalog.models import Model, Price, Provider
from chatsite.console.models import Source
from chatsite.console.rollups import fold
from chatsite.ledger.models import Charge
from chatsite.ledger.policy import current_policy
from tests.console.ledger import (
    LISTS,
    export,
    figure,
    new_charge,
    new_session,
    pages_of,
    select,
    total,
    usd,
    words,
)
from tests.console.test_fold import assert_totals_equal_the_ledger


def new_model(provider_name):
    provider = Provider.objects.create(name=provider_name, base_url="http://127.0.0.1:9/v1")
    model = Model.objects.create(provider=provider, name="big")
    Price.objects.create(model=model, input=usd("1"), output=usd("2"))
    return model


def charge_at(model, cost, session=None, **fields):
    at = {"model": model, "provider": model.provider, "provider_name": model.provider.name}
    return new_charge(session, cost, **at | fields)


def by_model():
    return {str(model): stats.amount for model, stats in select().by("reported_model").items()}


@pytest.mark.parametrize("second_name", ["Zenith", "Acme"])
def test_one_model_id_at_two_providers_is_told_apart(operator, second_name):
    first, session = new_model("Acme"), new_session()
    charge_at(first, "1", session, status="stopped")
    assert by_model() == {"big": usd("1")}
    assert [model.label for model in current_policy().models] == ["big"]
    assert 'name="provider"' not in operator.get("/admin/").text

    second = new_model(second_name)
    charge = charge_at(second, "2", session, status="stopped")
    namesakes = [f"Acme #{model.provider_id}" for model in (first, second)]
    providers = namesakes if second_name == "Acme" else ["Acme", "Zenith"]
    labels = [f"big ({provider})" for provider in providers]
    assert [model.label for model in current_policy().models] == labels
    assert by_model() == dict(zip(labels, (usd("1"), usd("2")), strict=True))
    session_page, _, visitor_page = pages_of(charge)
    for page in [
        "/admin/",
        "/admin/interruptions/",
        "/admin/distribution/",
        LISTS[0],
        session_page,
        visitor_page,
    ]:
        assert all(label in words(operator.get(page)) for label in labels), page

    dashboard = operator.get("/admin/").text
    for cost, (provider, label) in enumerate(zip(providers, labels, strict=True), 1):
        assert f'<option value="{provider}">' in dashboard
        link = html.unescape(re.search(rf'href="([^"]*)">{re.escape(label)}<', dashboard)[1])
        assert figure(operator.get(link), "selection") == cost
        for grouping in ("charge", "day"):
            assert total(export("--by", grouping, "--provider", provider)) == cost
    second.provider.delete()
    assert list(by_model()) == labels


def test_a_renamed_provider_stays_one_and_is_found_by_its_old_name(db):
    model = new_model("Acme")
    charge_at(model, "1")
    model.provider.name = "Acme Europe"
    model.provider.save()
    charge_at(model, "2")
    assert by_model() == {"big": usd("3")}
    assert [total(export("--provider", name)) for name in ("Acme Europe", "Acme")] == [3, 1]


def test_an_upgrade_parts_the_totals_of_providers_that_share_a_name(db):
    models = [new_model("Acme"), new_model("Acme")]
    charges = [charge_at(models[place], "1", provider=None) for place in (0, 0, 1)]
    assert by_model() == {"big": usd("3")}
    for model in models:
        Charge.objects.filter(model=model).update(provider=model.provider)
    import_module("chatsite.console.migrations.0003_source_provider_id").name_providers(apps, None)
    assert Source.objects.get().provider_id == models[0].provider_id
    while fold._recheck():
        pass
    assert fold.waiting().get() == charges[2]
    assert list(by_model().values()) == [usd("2"), usd("1")]
    assert_totals_equal_the_ledger()


def test_deleting_a_provider_first_tells_of_the_replies_that_need_it(operator):
    def confirmations():
        pk, listing = model.provider_id, "/admin/catalog/provider/"
        several = operator.post(listing, {"action": "delete_selected", "_selected_action": pk})
        return words(operator.get(f"{listing}{pk}/delete/")), words(several)

    model = new_model("Acme")
    charge_at(model, "1")
    charge_at(new_model("Zenith"), None, status="streaming")
    assert not any("not final" in page for page in confirmations())
    charge_at(model, None, status="streaming")
    charge_at(model, None, basis="unknown")
    for lookup in ("pending", "gave_up"):
        charge_at(model, None, status="stopped", lookup=lookup)
    for page in confirmations():
        assert "1 reply is still running" in page
        assert "2 replies are waiting for the provider's final figure" in page
        assert "1 reply is waiting for a price" in page
        assert "Are you sure" in page
