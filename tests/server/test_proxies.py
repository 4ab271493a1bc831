"""The shipped proxy setups, with the proxies that the shipped systemd unit trusts."""

import re
import secrets
import socket
import sys

import pytest
from websockets.sync.client import connect

from chatsite.server import limits
from tests.server.replies import assert_counts
from tests.server.wire import fetch
from tests.support.nginx import DEPLOY, Caddy, Nginx
from tests.support.site import PATIENCE, Tab, provider_settings


class ProxiedTab(Tab):
    def __init__(self, proxy, source="127.0.0.1", **headers):
        self.frames = []
        self.socket = connect(
            f"wss://localhost:{proxy.port}/ws/chat/",
            sock=socket.create_connection(("127.0.0.1", proxy.port), source_address=(source, 0)),
            ssl=proxy.tls,
            origin=proxy.url,
            additional_headers={"Cookie": f"chatsite_visitor={secrets.token_urlsafe()}", **headers},
            ping_interval=None,
            open_timeout=PATIENCE,
        ).__enter__()


@pytest.fixture
def site_behind(new_site, gateway):
    trusted = re.search(r"CHATSITE_TRUSTED_PROXIES=(\S+)", (DEPLOY / "chatsite.service").read_text())[1]
    settings = provider_settings(gateway) | {"CHATSITE_ACCESS": "guests", "CHATSITE_TRUSTED_PROXIES": trusted}
    return lambda proxy: new_site(port=proxy.site_port, CHATSITE_PUBLIC_URL=proxy.url, **settings)


@pytest.mark.skipif(sys.platform != "linux", reason="needs more loopback addresses than one")
@pytest.mark.parametrize("kind", [Nginx, Caddy])
def test_guests_are_told_apart_and_cannot_choose_their_address(site_behind, kind):
    with kind() as proxy:
        site = site_behind(proxy)
        forged = {"X-Forwarded-For": "203.0.113.7"}
        for source, headers in (("127.0.0.2", {}), ("127.0.0.3", {}), ("127.0.0.2", forged)):
            with ProxiedTab(proxy, source, **headers) as tab:
                assert tab.ask("/tokens 3")["status"] == "complete"
        page = fetch(proxy.url, verify=proxy.tls)
    first, second, forger = (charge["address"] for charge in site.charges())
    assert first == forger != second
    assert page.status_code == 200 and "max-age" in page.headers["Strict-Transport-Security"]


@pytest.mark.quick_pings
def test_a_proxy_with_a_ten_second_idle_timeout_keeps_the_socket_through_a_longer_silence(site_behind):
    assert limits.PING_SECONDS < 10
    # The pings, the timeout and the silence are all shortened.
    with Nginx(idle_seconds=3) as proxy:
        site_behind(proxy)
        with ProxiedTab(proxy) as tab:
            assert tab.ask("/count 5 /pause 7")["status"] == "complete"
            assert_counts(tab.text(), 5)


def test_nginx_holds_no_text_back(site_behind, gateway):
    with Nginx() as proxy:
        site_behind(proxy)
        with ProxiedTab(proxy) as tab:
            # Nothing follows these few bytes that could push them through a buffer.
            tab.send("/count 9 /pace 10 /fault hang 5")
            while tab.until("delta") and len(tab.text().split()) < 5:
                assert gateway.calls()[0]["running"]
            assert_counts(tab.text(), 5)
