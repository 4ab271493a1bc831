"""Who is answered, and which address and scheme they are taken to have."""

from ipaddress import ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from chatsite.accounts.addresses import client_behind
from chatsite.accounts.gate import Refused, admit
from tests.accounts.people import Browser

PROXIES = [ip_network("10.0.0.0/8"), ip_network("::1")]
PUBLIC_HOST = {"Host": "chat.example.com"}


@pytest.mark.parametrize(
    ("peer", "forwarded", "client"),
    [
        ("198.51.100.1", "203.0.113.9", "198.51.100.1"),
        ("10.0.0.1", "203.0.113.9", "203.0.113.9"),
        ("10.0.0.1", "192.0.2.1, 203.0.113.9, 10.0.0.2", "203.0.113.9"),
        ("10.0.0.1", "203.0.113.9:51000", "203.0.113.9"),
        ("::1", "[2001:db8::1]:51000", "2001:db8::1"),
        ("::1", "2001:db8::1", "2001:db8::1"),
        ("::1", "::ffff:203.0.113.9", "203.0.113.9"),
        ("10.0.0.1", "192.0.2.1, unknown", "10.0.0.1"),
        ("10.0.0.1", "", "10.0.0.1"),
    ],
)
def test_client_is_the_first_address_that_is_not_a_trusted_proxy(peer, forwarded, client):
    assert client_behind(ip_address(peer), forwarded, PROXIES) == ip_address(client)


@given(st.lists(st.text() | st.ip_addresses().map(str)))
def test_nothing_that_a_client_writes_changes_its_address(written):
    forwarded = ", ".join([*written, "203.0.113.9"])
    assert client_behind(ip_address("10.0.0.1"), forwarded, PROXIES) == ip_address("203.0.113.9")


@pytest.mark.parametrize("kind", ["http", "websocket"])
def test_local_mode_refuses_another_machine_that_claims_to_be_localhost(kind):
    scope = {"type": kind, "path": "/", "headers": [(b"host", b"localhost")]}
    assert admit(scope | {"client": ("::ffff:127.0.0.1", 1)})
    with pytest.raises(Refused, match=r"only its own machine.*CHATSITE_PUBLIC_URL"):
        admit(scope | {"client": ("192.0.2.1", 1)})


@pytest.mark.parametrize(
    "header", ["X-Forwarded-For", "X-Forwarded-Proto", "Forwarded", "X-Real-IP", "Via", "CF-Connecting-IP"]
)
def test_local_mode_refuses_a_proxy_and_names_the_setting(site, header):
    for path in ("/", "/admin/", "/static/favicon.svg"):
        response = Browser(site).get(path, headers={header: "127.0.0.1"})
        assert (response.status_code, "CHATSITE_PUBLIC_URL" in response.text) == (403, True)
    with pytest.raises(InvalidStatus, match="403"):
        site.connect(headers={header: "127.0.0.1"})


def test_local_mode_refuses_another_host_name(site):
    response = Browser(site).get("/", headers={"Host": "rebound.example.com"})
    assert (response.status_code, "CHATSITE_PUBLIC_URL" in response.text) == (400, True)
    assert Browser(site).get("/", headers={"Host": f"localhost:{site.port}"}).status_code == 200


@pytest.mark.parametrize("origin", ["https://other.example.com", "http://127.0.0.1:1", "null"])
def test_foreign_origin_is_told_why_it_is_refused(site, origin):
    with pytest.raises(InvalidStatus) as refusal:
        site.connect(origin=origin)
    assert refusal.value.response.status_code == 403
    assert f"its Origin is '{origin}' and not {site.url}" in refusal.value.response.reason_phrase


def test_socket_at_another_path_is_refused_quietly(site):
    with pytest.raises(InvalidStatus, match="403"):
        connect(f"ws://127.0.0.1:{site.port}/ws/other/", proxy=None)


def test_clients_root_path_is_ignored(site):
    header = {"Daphne-Root-Path": "//other.example.com"}
    assert Browser(site).get("/admin/", headers=header).headers["location"] == "/admin/login/?next=/admin/"
    with site.connect(headers=header) as tab:
        assert tab.ask("Hello")["status"] == "complete"


def test_public_url_alone_works_behind_a_tls_proxy(new_site):
    site = new_site(CHATSITE_PUBLIC_URL="https://chat.example.com")
    for forwarded in ({}, {"X-Forwarded-For": "203.0.113.9", "X-Forwarded-Proto": "http"}):
        response = Browser(site).get("/accounts/sign-in/", headers=PUBLIC_HOST | forwarded)
        assert response.status_code == 200
        assert response.headers["strict-transport-security"] == "max-age=31536000"
        assert "Secure" in response.headers["set-cookie"]
    assert Browser(site).get("/", headers=PUBLIC_HOST).headers["location"] == "/accounts/sign-in/?next=/"
    assert site.log().count("not in CHATSITE_TRUSTED_PROXIES") == 1
    wrong_host = Browser(site).get("/")
    assert (wrong_host.status_code, "https://chat.example.com" in wrong_host.text) == (400, True)
    with site.connect() as tab:
        assert tab.until("error")["code"] == "signed_out"


def test_plain_http_through_a_trusted_proxy_is_redirected_except_for_probes(new_site):
    site = new_site(
        CHATSITE_PUBLIC_URL="https://chat.example.com:8443",
        CHATSITE_TRUSTED_PROXIES="127.0.0.1",
        CHATSITE_METRICS_TOKEN="token",
    )
    plain = {"X-Forwarded-Proto": "http"}
    response = Browser(site).get("/c/?a=b", headers=PUBLIC_HOST | plain)
    assert (response.status_code, response.headers["location"]) == (
        301,
        "https://chat.example.com:8443/c/?a=b",
    )
    for path in ("/healthz", "/metrics"):
        headers = plain | {"Host": "10.1.2.3:8000", "Authorization": "Bearer token"}
        assert Browser(site).get(path, headers=headers).status_code == 200
