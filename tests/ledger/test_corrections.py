import re
from html import unescape

import pytest
from django.contrib.auth.models import Permission, User

from chatsite.ledger import alerts
from chatsite.ledger.budgets import Spender
from chatsite.ledger.models import BudgetAlert, Charge, Correction, Spend, Status
from chatsite.money import parse_amount as usd
from tests.ledger.books import Books, usage

PAGE = "/admin/ledger/correction/add/"


def preview(client, query):
    text = client.get(f"{PAGE}?{query}").text
    summary = re.search(r'name="summary" value="(.*?)"', text)
    return text, summary and {"summary": unescape(summary[1])}


def correct(client, query):
    return client.post(f"{PAGE}?{query}", preview(client, query)[1], follow=True).text


def costs():
    return list(Charge.objects.order_by("pk").values_list("cost", flat=True))


def test_mistyped_price_is_previewed_then_mended_once_with_a_record(admin_client, books):
    books.set_price("100", "200")
    wrong, other = books.reply(), Books(price=("100", "200")).reply()
    books.reply(usage(cost="0.007"))
    books.close(books.open(), None, status=Status.FAILED, may_be_billed=False)
    running = books.open()
    books.set_price("1", "2")
    query = f"action=reprice&model={books.model.pk}"
    text, confirmation = preview(admin_client, query)
    assert "1 charge would change" in text and "$0.05 → $0.0005" in text
    assert costs()[0] == usd("0.05")
    for _ in range(2):
        admin_client.post(f"{PAGE}?{query}", confirmation)
    assert costs() == [usd("0.0005"), other.cost, usd("0.007"), 0, None]
    assert books.counted() == usd("0.0075") + other.cost + running.hold
    (record,) = Correction.objects.all()
    assert (record.operator, record.changed, record.cost_change) == ("admin", 1, -usd("0.0495"))
    assert "its cost was $0.05" in admin_client.get(f"/admin/ledger/charge/{wrong.pk}/change/").text
    assert "−$0.0495" in admin_client.get("/admin/ledger/correction/").text


def test_mistyped_unit_rate_is_mended_for_the_chosen_charges_only(admin_client, db):
    books = Books("genmux", price=None, unit_rate=usd("1"))
    first, _ = (books.reply(usage(cost="0.5", unit="genmux unit")) for _ in range(2))
    books.set_unit_rate("0.001")
    assert "No charge would change" in preview(admin_client, "action=reprice&last_day=2020-01-01")[0]
    assert "whole numbers" in preview(admin_client, "action=reprice&numbers=one")[0]
    assert "Repriced 1 charge." in correct(admin_client, f"action=reprice&numbers=%23{first.pk},")
    assert costs() == [usd("0.0005"), usd("0.5")]
    assert Correction.objects.get().chosen == f"Only charges: {first.pk}"


@pytest.mark.parametrize("kind", ["model", "provider"])
def test_repricing_is_offered_where_a_price_or_a_unit_rate_is_changed(admin_client, books, kind):
    books.reply()
    model, provider = books.model, books.model.provider
    price = {"id": model.prices.get().pk, "model": model.pk, "input": "2", "output": "4"}
    model_form = {f"prices-0-{name}": value for name, value in price.items()}
    model_form |= {"prices-TOTAL_FORMS": 1, "prices-INITIAL_FORMS": 1}
    provider_form = {name: getattr(provider, name) for name in ("name", "profile", "base_url", "protocol")}
    row, form = (model, model_form) if kind == "model" else (provider, provider_form | {"unit_rate": "0.002"})
    url, link = f"/admin/catalog/{kind}/{row.pk}/change/", f'"{PAGE}?action=reprice&amp;{kind}={row.pk}"'
    assert link in admin_client.get(url).text
    assert link in admin_client.post(url, form, follow=True).text.partition("keep their figures")[2]
    assert link not in admin_client.post(url, form, follow=True).text


def test_confirming_an_outdated_preview_changes_nothing(admin_client, books):
    books.reply()
    books.set_price("2", "4")
    _, confirmation = preview(admin_client, "action=reprice")
    books.set_price("3", "6")
    assert "Check them again" in admin_client.post(f"{PAGE}?action=reprice", confirmation).text
    assert costs() == [usd("0.0005")]


def test_reservation_is_shown_released_for_good_and_its_alert_armed_again(admin_client, books):
    books.budget("0.003")
    charge = books.stopped()
    alerts.raise_alerts({Spender.of(charge)}, [])
    assert "is only reserved" in BudgetAlert.objects.get().text
    assert "is only reserved" in admin_client.get("/admin/").text
    link = re.search(r'href="[^"]*\?([^"]*)">Release it', admin_client.get("/admin/ledger/budget/").text)[1]
    correct(admin_client, unescape(link))
    assert books.counted() == charge.cost and not BudgetAlert.objects.exists()
    books.set_price("2", "4")
    correct(admin_client, "action=reprice")
    assert set(Spend.objects.values_list("counted", "likely")) == {(2 * charge.cost, 2 * charge.cost)}
    assert Charge.objects.get().ceiling == 2 * charge.ceiling


@pytest.mark.parametrize("method", ["get", "post"])
def test_reviewer_cannot_correct(client, db, method):
    reviewer = User.objects.create(username="reviewer", is_staff=True)
    reviewer.user_permissions.set(Permission.objects.filter(codename__in=["view_charge", "view_correction"]))
    client.force_login(reviewer)
    assert getattr(client, method)(f"{PAGE}?action=release").status_code == 403
