from tests.server.wire import fetch


def test_metrics_are_off_without_a_token(site):
    assert fetch(f"{site.url}/metrics").status_code == 404


def test_health_is_open_and_metrics_need_the_token_and_keep_pretend_money_apart(new_site):
    url = "https://chat.example.com"
    site = new_site(CHATSITE_PUBLIC_URL=url, CHATSITE_ACCESS="guests", CHATSITE_METRICS_TOKEN="s3cret" * 4)
    for path in ("/healthz", "/healthz/"):
        health = fetch(site.url + path, headers={"X-Forwarded-Proto": "http"})
        assert (health.status_code, health.json()) == (200, {"status": "ok", "database": "ok"})
    for wrong in ("", "Bearer", "Bearer s3cret", f"Basic {'s3cret' * 4}"):
        assert fetch(f"{site.url}/metrics", headers={"Authorization": wrong}).status_code == 401

    with site.connect() as tab:
        tab.ask("Hello")
    text = fetch(f"{site.url}/metrics", headers={"Authorization": f"Bearer {'s3cret' * 4}"}).text
    assert 'chatsite_spend_total{basis="reported",unit="pretend_usd"} 0.000' in text
    assert 'chatsite_budgeted_today{unit="pretend_usd"} 0.000' in text
    assert 'chatsite_budgeted_today{unit="usd"} 0.0\n' in text
