"""Encrypts providers' API keys under the site's secret key."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac


def encrypt(api_key: str) -> str:
    return _cipher().encrypt(api_key.encode()).decode() if api_key else ""


def decrypt(stored: str) -> str:
    """Empty when there is no key, or it was stored under another secret key."""
    try:
        return _cipher().decrypt(stored).decode()
    except InvalidToken:
        return ""


def _cipher() -> Fernet:
    return Fernet(urlsafe_b64encode(salted_hmac("chatsite.api-keys", "", algorithm="sha256").digest()))
