"""The operator's settings, read from the environment and `.env`. A bad one is refused by name."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit
from zoneinfo import available_timezones

import environ
from dotenv import dotenv_values
from platformdirs import user_data_path
from tzlocal import get_localzone_name

from chatsite.money import parse_amount
from chatsite.upstream.endpoint import Endpoint, clean_api_key, clean_base_url
from chatsite.upstream.profiles import Protocol, profile_for_url, profile_named

Value = TypeVar("Value")
Choice = TypeVar("Choice", bound=StrEnum)

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class SettingError(Exception):
    """Not an ImproperlyConfigured, which Django's command line would swallow."""


class Access(StrEnum):
    LOCAL = "local"
    ACCOUNTS = "accounts"
    GUESTS = "guests"


@dataclass(frozen=True)
class FirstProvider:
    endpoint: Endpoint
    model: str
    price_input: int | None
    price_output: int | None
    unit_rate: int | None


@dataclass(frozen=True, repr=False)
class Config:
    data_dir: Path
    secret_key: str | None
    database: dict[str, Any] | None
    redis_url: str | None
    time_zone: str
    provider: FirstProvider | None
    local_model: str
    max_output_tokens: int
    stream_deadline: int
    grace_seconds: int
    shutdown_seconds: int
    max_streams: int
    daily_budget: int | None
    public_url: str | None
    access: Access
    trusted_proxies: tuple[IPv4Network | IPv6Network, ...]
    guest_retention_days: int
    account_retention_days: int
    metrics_token: str | None
    email: dict[str, Any] | None
    email_from: str | None


class _Variables:
    def __init__(self, values: Mapping[str, str | None]) -> None:
        self._values = {name.upper(): _unquoted(value or "") for name, value in values.items()}

    def get(self, name: str, parse: Callable[[str], Value]) -> Value | None:
        text = self._values.get(name)
        try:
            return parse(text) if text else None
        except ValueError as error:
            raise SettingError(f"{name}: {error}") from None

    def count(self, name: str, default: int, *, least: int) -> int:
        found = self.get(name, partial(_whole_number, least))
        return default if found is None else found


def load() -> Config:
    """The environment wins over a `.env` in the working directory."""
    try:
        from_file = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError:
        raise SettingError(".env is not UTF-8 text: save it again as UTF-8") from None
    return parse({**from_file, **os.environ})


def parse(values: Mapping[str, str | None]) -> Config:
    env = _Variables(values)
    public_url = env.get("CHATSITE_PUBLIC_URL", _origin)
    access = _access(env, public_url)
    default_cap = 1024 if access is Access.GUESTS else 4096
    return Config(
        data_dir=env.get("CHATSITE_DATA_DIR", _folder) or user_data_path("chatsite"),
        secret_key=env.get("CHATSITE_SECRET_KEY", str),
        database=env.get("DATABASE_URL", _database),
        redis_url=env.get("REDIS_URL", _redis_url),
        time_zone=env.get("CHATSITE_TIME_ZONE", _time_zone) or get_localzone_name() or "UTC",
        provider=_first_provider(env),
        local_model=env.get("CHATSITE_LOCAL_MODEL", str) or "",
        max_output_tokens=env.count("CHATSITE_MAX_OUTPUT_TOKENS", default_cap, least=1),
        stream_deadline=env.count("CHATSITE_STREAM_DEADLINE", 300, least=1),
        grace_seconds=env.count("CHATSITE_GRACE_SECONDS", 10, least=0),
        shutdown_seconds=env.count("CHATSITE_SHUTDOWN_SECONDS", 3, least=0),
        max_streams=env.count("CHATSITE_MAX_STREAMS", 1000, least=1),
        daily_budget=env.get("CHATSITE_DAILY_BUDGET", parse_amount),
        public_url=public_url,
        access=access,
        trusted_proxies=env.get("CHATSITE_TRUSTED_PROXIES", _networks) or (),
        guest_retention_days=env.count("CHATSITE_GUEST_RETENTION_DAYS", 7, least=0),
        account_retention_days=env.count("CHATSITE_ACCOUNT_RETENTION_DAYS", 0, least=0),
        metrics_token=env.get("CHATSITE_METRICS_TOKEN", str),
        email=env.get("CHATSITE_EMAIL_URL", _email),
        email_from=env.get("CHATSITE_EMAIL_FROM", str),
    )


def _first_provider(env: _Variables) -> FirstProvider | None:
    profile = env.get("CHATSITE_PROFILE", profile_named)
    base_url = env.get("CHATSITE_BASE_URL", clean_base_url) or (profile and profile.base_url)
    api_key = env.get("CHATSITE_API_KEY", clean_api_key)
    model = env.get("CHATSITE_MODEL", str)
    protocol = env.get("CHATSITE_PROTOCOL", partial(_one_of, list(Protocol))) or Protocol.CHAT
    price_input = env.get("CHATSITE_PRICE_INPUT", parse_amount)
    price_output = env.get("CHATSITE_PRICE_OUTPUT", parse_amount)
    unit_rate = env.get("CHATSITE_UNIT_RATE", parse_amount)
    if (price_input is None) != (price_output is None):
        raise SettingError("set both CHATSITE_PRICE_INPUT and CHATSITE_PRICE_OUTPUT, or neither")
    if not base_url:
        if profile or api_key or model:
            raise SettingError("CHATSITE_BASE_URL is missing: set it to the provider's address")
        return None
    if not model:
        raise SettingError("CHATSITE_MODEL is missing: set it to the provider's id of the model to use")
    endpoint = Endpoint(base_url, api_key or "", profile or profile_for_url(base_url), protocol)
    return FirstProvider(endpoint, model, price_input, price_output, unit_rate)


def _access(env: _Variables, public_url: str | None) -> Access:
    chosen = env.get("CHATSITE_ACCESS", partial(_one_of, [Access.ACCOUNTS, Access.GUESTS]))
    if public_url:
        return chosen or Access.ACCOUNTS
    if chosen:
        raise SettingError("CHATSITE_ACCESS needs CHATSITE_PUBLIC_URL, the address that people will open")
    return Access.LOCAL


def _unquoted(text: str) -> str:
    """Docker's env files and Windows' `set` hand over the quotes too."""
    text = text.strip()
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text


def _one_of(choices: list[Choice], text: str) -> Choice:
    for choice in choices:
        if choice == text.lower():
            return choice
    raise ValueError(f"{text!r} is not one of {', '.join(choices)}")


def _whole_number(least: int, text: str) -> int:
    if not (text.isdecimal() and least <= int(text) <= 10_000_000):
        raise ValueError(f"{text!r} is not a whole number from {least} to 10000000, in digits only")
    return int(text)


def _folder(text: str) -> Path:
    return Path(text).expanduser().resolve()


def _origin(text: str) -> str:
    url = urlsplit(text.lower())
    if url.scheme not in ("http", "https") or not url.hostname or url.username:
        raise ValueError("give the whole address, such as https://chat.example.com")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError("the site must be at the root of its host, so leave out the path")
    if url.scheme == "http" and url.hostname not in LOOPBACK_HOSTS:
        raise ValueError("a public address needs https://; http:// is only for trying it on localhost")
    usual_port = 443 if url.scheme == "https" else 80
    return (
        f"{url.scheme}://{url.netloc.removesuffix(f':{url.port}') if url.port == usual_port else url.netloc}"
    )


def _networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    entries = text.replace(",", " ").replace(";", " ").split()
    return tuple(ip_network(entry, strict=False) for entry in entries)


def _time_zone(text: str) -> str:
    for name in available_timezones():
        if name.lower() == text.lower().replace(" ", "_"):
            return name
    raise ValueError(f"{text!r} is not a time zone name such as Europe/Paris or UTC")


def _with_scheme(text: str, *schemes: str) -> str:
    """The message leaves out the URL, which may hold a password."""
    scheme, separator, rest = text.partition("://")
    if not separator or scheme.lower() not in schemes:
        raise ValueError(f"it must start with {' or '.join(f'{known}://' for known in schemes)}")
    return f"{scheme.lower()}://{rest}"


def _database(text: str) -> dict[str, Any]:
    return dict(environ.Env.db_url_config(_with_scheme(text, "postgres", "postgresql", "sqlite")))


def _redis_url(text: str) -> str:
    return _with_scheme(text, "redis", "rediss", "unix")


def _email(text: str) -> dict[str, Any]:
    return dict(environ.Env.email_url_config(_with_scheme(text, "smtp", "smtp+tls", "smtp+ssl")))
