import pytest
from asgiref.sync import async_to_sync, sync_to_async

from chatsite.catalog import keys
from chatsite.catalog.models import Model, Price, Provider
from chatsite.catalog.startup import apply_first_provider
from chatsite.ledger.learning import remember_window
from chatsite.ledger.policy import current_policy
from chatsite.money import parse_amount
from chatsite.upstream.client import close_client
from tests.catalog.test_prices import first_provider
from tests.support.services import free_port

KEY = "sk-very-secret-key"
ADD = "/admin/catalog/provider/add/"


@async_to_sync
async def submit(client, url, **fields):
    """On an event loop, as under the server, so that its connections can be closed."""
    form = {"name": "Mine", "protocol": "chat", "overrides": "{}", "is_enabled": "on"} | fields
    response = await sync_to_async(client.post)(url, form, follow=True)
    await close_client()
    assert KEY not in response.text
    return response


def change_url():
    return f"/admin/catalog/provider/{Provider.objects.get().pk}/change/"


def test_profile_alone_supplies_the_url_and_the_key_is_stored_encrypted(admin_client):
    submit(admin_client, ADD, profile="xark", api_key=f' "{KEY}" ', _continue="1")
    provider = Provider.objects.get()
    assert provider.base_url == "https://router.xark.io/api/v1"
    assert KEY not in provider.encrypted_key
    assert provider.endpoint().api_key == KEY


def test_url_alone_supplies_the_profile(admin_client):
    submit(admin_client, ADD, base_url="https://openrouter.ai/api/v1/chat/completions/", profile="")
    assert Provider.objects.values_list("profile", "base_url").get() == (
        "openrouter",
        "https://openrouter.ai/api/v1",
    )


def test_protocol_left_open_is_the_providers_usual_one(admin_client):
    submit(admin_client, ADD, profile="perplexity", protocol="")
    submit(admin_client, ADD, profile="openai", protocol="")
    assert list(Provider.objects.order_by("id").values_list("protocol", flat=True)) == ["responses", "chat"]


def test_key_survives_an_edit_but_not_a_new_url(admin_client):
    submit(admin_client, ADD, base_url="http://127.0.0.1:1/v1", api_key=KEY)
    submit(admin_client, change_url(), base_url="http://127.0.0.1:1/v1/", name="Renamed")
    assert keys.decrypt(Provider.objects.get().encrypted_key) == KEY
    response = submit(admin_client, change_url(), base_url="http://127.0.0.1:2/v1")
    assert Provider.objects.get().encrypted_key == ""
    assert "stored key was cleared" in response.text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"base_url": ""}, "Give the provider"),
        ({"base_url": "ftp://127.0.0.1"}, "must start with"),
        ({"overrides": '{"cap_feild": 1}'}, "cannot be overridden"),
        ({"overrides": '{"stream_options": "no"}'}, "true or false"),
        ({"api_key": "two words"}, "has a space"),
        ({"unit_rate": "0,001"}, "has a comma"),
        ({"unit_rate": "7.2"}, "looks like units per dollar"),
    ],
)
def test_bad_field_is_named(admin_client, fields, words):
    response = submit(admin_client, ADD, **{"base_url": "http://127.0.0.1:1/v1", "api_key": KEY} | fields)
    assert words in response.text
    assert not Provider.objects.exists()


def test_connection_test_names_the_cause_and_generates_nothing(admin_client, gateway):
    gateway.configure(api_key=KEY)
    assert "bad key" in submit(admin_client, ADD, base_url=gateway.base_url, api_key="wrong", _test="1").text
    assert (
        "Connected"
        in submit(admin_client, change_url(), base_url=gateway.base_url, api_key=KEY, _test="1").text
    )
    nowhere = f"http://127.0.0.1:{free_port()}/v1"
    assert "unreachable" in submit(admin_client, change_url(), base_url=nowhere, _test="1").text
    assert not gateway.calls()
    assert not Model.objects.exists()


def test_imported_models_are_priced_and_offered_only_once_enabled(admin_client, gateway):
    submit(admin_client, ADD, base_url=gateway.base_url, overrides='{"stream_options": false}', _import="1")
    assert not current_policy().models
    model = Model.objects.get(name="scripted")
    page = admin_client.post(
        "/admin/catalog/model/", {"action": "enable", "_selected_action": model.pk}, follow=True
    )
    (model,) = current_policy().models
    assert (model.rates.source, model.rates.output) == ("listed", parse_amount("2.55"))
    assert model.context_window and not model.endpoint.profile.stream_options
    assert "$0.82 in, $2.55 out" in page.text


def test_one_model_is_counted_in_the_singular(admin_client, gateway):
    page = submit(admin_client, ADD, base_url=gateway.base_url, _import="1").text
    assert "lists 1 model." in page
    assert "Imported 1 new model." in page


def test_operators_price_comes_before_the_listed_one(admin_client, gateway):
    submit(admin_client, ADD, base_url=gateway.base_url, _import="1")
    model = Model.objects.get(name="scripted")
    prices = {
        "prices-TOTAL_FORMS": 1,
        "prices-INITIAL_FORMS": 0,
        "prices-0-input": "$1",
        "prices-0-output": "2.5",
    }
    page = admin_client.post(
        f"/admin/catalog/model/{model.pk}/change/",
        {"is_enabled": "on", "_continue": "1"} | prices,
        follow=True,
    )
    rates = current_policy().model(None).rates
    assert (rates.source, rates.input, rates.output) == ("operator", 10**10, 25 * 10**9)
    assert Price.objects.filter(model=model).count() == 2
    assert 'value="2.5"' in page.text


@pytest.mark.parametrize(
    ("field", "typed", "words"),
    [
        ("input", "0.000003", "looks like a price per token"),
        ("cached_input", "0.0003", "looks like a price per thousand tokens"),
        ("output", "150000", "more than any model costs"),
        ("request", "5", "looks like the fee for a thousand"),
    ],
)
def test_likely_slip_in_a_price_is_saved_only_once_confirmed(admin_client, field, typed, words):
    model = Model.objects.create(provider=Provider.objects.create(), name="m")
    url, checkbox = (
        f"/admin/catalog/model/{model.pk}/change/",
        'type="checkbox" name="prices-0-confirm_amounts"',
    )
    prices = {"TOTAL_FORMS": 1, "INITIAL_FORMS": 0, "0-input": "0", "0-output": "0.02", f"0-{field}": typed}
    form = {f"prices-{name}": value for name, value in prices.items()}
    assert checkbox not in admin_client.get(url).text
    refusal = admin_client.post(url, form).text
    assert words in refusal and checkbox in refusal and not Price.objects.exists()
    admin_client.post(url, form | {"prices-0-confirm_amounts": "on"})
    price = Price.objects.get()
    assert getattr(price, field) == parse_amount(typed)
    unchanged = form | {"prices-INITIAL_FORMS": 1, "prices-0-id": price.pk, "label": "New"}
    assert admin_client.post(url, unchanged).status_code == 302


def test_likely_slip_in_the_conservative_price_is_saved_only_once_confirmed(admin_client):
    before, url = current_policy().fallback.input, "/admin/ledger/controls/1/change/"
    form = {"fallback_input": "0.000015", "fallback_output": "75"}
    assert "Did you mean 15?" in admin_client.post(url, form).text
    assert current_policy().fallback.input == before
    admin_client.post(url, form | {"confirm_amounts": "on"})
    assert current_policy().fallback.input == parse_amount("0.000015")


def test_window_that_a_refusal_named_is_forgotten_at_a_save_or_a_start(admin_client):
    submit(admin_client, ADD, base_url="http://127.0.0.1:2/v1")
    own, url = Provider.objects.get().models.create(name="own"), change_url()
    apply_first_provider(first_provider())
    no_price = {"prices-TOTAL_FORMS": 0, "prices-INITIAL_FORMS": 0}
    for model, act in (
        (own, lambda: submit(admin_client, url, base_url="http://127.0.0.1:2/v1", api_key=KEY)),
        (own, lambda: submit(admin_client, f"/admin/catalog/model/{own.pk}/change/", **no_price)),
        (Model.objects.get(name="m"), lambda: apply_first_provider(first_provider())),
    ):
        remember_window(model.pk, 6000)
        assert current_policy().model(model.pk).context_window == 6000
        act()
        assert current_policy().model(model.pk).context_window is None
