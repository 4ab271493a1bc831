"""Where a call goes and what it asks for."""

import ipaddress
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from urllib.parse import SplitResult, parse_qsl, urlencode, urlsplit, urlunsplit

from .profiles import Profile, Protocol, profile_for_url

_WRAPPING = " \t\r\n\"'`<>“”‘’\u00a0\u3000\u200b\ufeff"
_PASTED_ROUTE = re.compile(r"(/(chat/completions|completions|responses|models))?/*$", re.IGNORECASE)
_PRIVATE_NAME = re.compile(r"[^.]+|.+\.(localhost|local|internal|lan|home\.arpa|svc)")
_OLLAMA_CLOUD = re.compile(r"[:-]cloud$", re.IGNORECASE)
_LONGEST_URL = 2000
_LONGEST_KEY = 8000


@dataclass(frozen=True, slots=True)
class Endpoint:
    base_url: str
    api_key: str = field(repr=False)
    profile: Profile
    protocol: Protocol = Protocol.CHAT

    def url(self, path: str, params: dict[str, str] | None = None) -> str:
        base, _, own_query = self.base_url.partition("?")
        query = "&".join(filter(None, (own_query, urlencode(params or {}))))
        return base.rstrip("/") + path + (query and "?" + query)

    def hosts_itself(self, model_name: str) -> bool:
        """Whether the operator's own machine runs this model. Ollama passes its cloud models on."""
        return (
            self.profile.self_hosted
            and _is_private(urlsplit(self.base_url).hostname or "")
            and not _OLLAMA_CLOUD.search(model_name)
        )

    def auth_headers(self, *, for_stream: bool = True) -> dict[str, str]:
        if not self.api_key:
            return {}
        if self.profile.auth == "api-key":
            return {"api-key": self.api_key}
        if self.profile.auth == "anthropic" and not for_stream:
            # Its model list belongs to its own API, not to the OpenAI-compatible one.
            return {"x-api-key": self.api_key, "anthropic-version": "2023-06-01"}
        return {"Authorization": f"Bearer {self.api_key}"}


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class PriceLimit:
    """USD per million tokens, and per request."""

    input: Decimal
    output: Decimal
    request: Decimal


@dataclass(frozen=True, slots=True)
class Request:
    model: str
    messages: Sequence[Message]
    max_output_tokens: int
    price_limit: PriceLimit | None = None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_PRIVATE_NAME.fullmatch(host.rstrip(".")))


def clean_base_url(text: str) -> str:
    """The base URL in one spelling. Errors never quote it, since people paste keys into URLs."""
    parts = _split_url(text.strip(_WRAPPING))
    if parts.scheme not in ("http", "https"):
        raise ValueError("The URL must start with https:// or http://.")
    if "@" in parts.netloc:
        raise ValueError("The URL must not hold a user name or password. Give the key separately.")
    query = parse_qsl(parts.query)
    if any(name != "api-version" for name, _ in query):
        raise ValueError("The URL may have no query other than api-version. Give the key separately.")
    path = _PASTED_ROUTE.sub("", re.sub("/+", "/", parts.path), count=1) or _usual_path(parts)
    return urlunsplit((parts.scheme, parts.netloc.lower(), path, urlencode(query), ""))


def _split_url(text: str) -> SplitResult:
    if not text:
        raise ValueError("The URL is empty.")
    if len(text) > _LONGEST_URL:
        raise ValueError(f"The URL is longer than {_LONGEST_URL:,} characters.")
    if not text.isprintable() or " " in text or "\\" in text:
        raise ValueError("The URL has a space, a backslash or a control character in it.")
    try:
        parts = urlsplit(text if "://" in text else "//" + text)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise ValueError("The URL's host or port is not valid.") from None
    if port == 0 or not re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[\da-f.]*:[\da-f.:]+", host):
        raise ValueError("The URL's host or port is not valid.")
    if parts.scheme:
        return parts
    if is_loopback(host):
        return parts._replace(scheme="http")
    # A lone word is more likely a pasted key than a host, and must not be looked up in DNS.
    return parts._replace(scheme="https") if "." in host and port in (None, 443) else parts


def _usual_path(parts: SplitResult) -> str:
    """A known provider's bare host stands for its API."""
    profile = profile_for_url(parts.geturl())
    return "/openai/v1" if profile.name == "azure" else urlsplit(profile.base_url).path


def clean_api_key(text: str) -> str:
    """The bare key, or "" for a server that needs none."""
    key = re.sub(r"(?i)^(authorization:\s*)?bearer\s+", "", text.strip(_WRAPPING)).strip(_WRAPPING)
    if len(key) > _LONGEST_KEY:
        raise ValueError(f"The API key is longer than {_LONGEST_KEY:,} characters.")
    if re.search(r"\s", key):
        raise ValueError("The API key has a space or a line break in it.")
    if not (key.isascii() and key.isprintable()):
        raise ValueError("The API key has a character that is not printable ASCII. Copy it again in full.")
    return key
