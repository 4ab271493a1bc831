_SIGN_IN = """
from django.test import Client
client = Client()
client.force_login(User.objects.get_or_create(username="operator", is_staff=True, is_superuser=True)[0])
for name, cookie in client.cookies.items():
    print(name, cookie.value)
"""


def operator_cookies(site):
    """Signs a superuser in to a running site."""
    return dict(line.split() for line in site.shell(_SIGN_IN).splitlines())
