"""Browsers that reach a real public site, through a pretend proxy when given an address."""

import httpx

from tests.support.services import free_port
from tests.support.site import PATIENCE

PASSWORD = "seven purple kettles"

# With no connection kept, a browser needs no closing and outlives a restart of its site.
_TRANSPORT = httpx.HTTPTransport(limits=httpx.Limits(max_keepalive_connections=0))

_ADD_USERS = """
from django.contrib.auth.hashers import PBKDF2PasswordHasher
quick_hash = PBKDF2PasswordHasher().encode({password!r}, "salt", 1)
for name, fields in {users!r}.items():
    User.objects.create(username=name, password=quick_hash, **fields)
"""


def public_settings(access="guests"):
    port = free_port()
    return {
        "port": port,
        "CHATSITE_PUBLIC_URL": f"http://127.0.0.1:{port}",
        "CHATSITE_ACCESS": access,
        "CHATSITE_TRUSTED_PROXIES": "127.0.0.1",
    }


def add_users(site, **users):
    site.shell(_ADD_USERS.format(users=users, password=PASSWORD))


class Browser:
    def __init__(self, site, address=None):
        self.site = site
        self.headers = {"X-Forwarded-For": address} if address else {}
        self._client = httpx.Client(headers=self.headers, transport=_TRANSPORT, timeout=PATIENCE)
        self.cookies = self._client.cookies

    def request(self, method, path, **options):
        return self._client.request(method, self.site.url + path, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **fields):
        if "csrftoken" not in self.cookies:
            self.get("/accounts/sign-in/")
        return self.request("POST", path, data=fields, headers={"X-CSRFToken": self.cookies["csrftoken"]})

    def sign_in(self, name):
        assert self.post("/accounts/sign-in/", username=name, password=PASSWORD).status_code == 302
        return self

    def cookie_header(self):
        return "; ".join(f"{name}={value}" for name, value in self.cookies.items())

    def tab(self):
        """Returns once the site has admitted the socket."""
        self.get("/")
        tab = self.site.connect(self.cookie_header(), headers=self.headers)
        tab.write(type="ping")
        tab.until("pong")
        return tab
