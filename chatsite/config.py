"""The operator's settings, which docs/configuration.md describes. A bad one is refused by name."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit
from zoneinfo import available_timezones

from platformdirs import user_data_path
from tzlocal import get_localzone_name

from chatsite import slips
from chatsite.environment import SettingError as SettingError
from chatsite.environment import parse_variables, read_variables, refuse_lookalikes
from chatsite.money import parse_amount
from chatsite.upstream.endpoint import Endpoint, clean_api_key, clean_base_url
from chatsite.upstream.profiles import Protocol, profile_for_url, profile_named, usual_protocol

Values = Mapping[str, Any]

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_LARGEST_COUNT = 10_000_000
_OF_A_PROVIDER = ("PROFILE", "API_KEY", "MODEL", "PRICE_INPUT", "UNIT_RATE")
# Names that are recognisably ours without the prefix, unlike MODEL or SECRET_KEY, and costly to overlook.
_DISTINCTIVE = (
    "DAILY_BUDGET",
    "PRICE_INPUT",
    "PRICE_OUTPUT",
    "UNIT_RATE",
    "GUEST_RETENTION_DAYS",
    "ACCOUNT_RETENTION_DAYS",
)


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
    stream_silence: int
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


def load() -> Config:
    return parse(read_variables(VARIABLES))


def parse(texts: Mapping[str, str]) -> Config:
    values = parse_variables(texts, VARIABLES)
    refuse_lookalikes(texts, values, VARIABLES, _DISTINCTIVE)
    access = _access(values)
    default_cap = 1024 if access is Access.GUESTS else 4096
    return Config(
        data_dir=values.get("CHATSITE_DATA_DIR") or user_data_path("chatsite"),
        secret_key=values.get("CHATSITE_SECRET_KEY"),
        database=values.get("DATABASE_URL"),
        redis_url=values.get("REDIS_URL"),
        time_zone=values.get("CHATSITE_TIME_ZONE") or _machines_time_zone(),
        provider=_first_provider(values),
        local_model=values.get("CHATSITE_LOCAL_MODEL", ""),
        max_output_tokens=values.get("CHATSITE_MAX_OUTPUT_TOKENS", default_cap),
        stream_deadline=values.get("CHATSITE_STREAM_DEADLINE", 4 * 3600),
        stream_silence=values.get("CHATSITE_STREAM_DEADLINE", 300),
        grace_seconds=values.get("CHATSITE_GRACE_SECONDS", 10),
        shutdown_seconds=values.get("CHATSITE_SHUTDOWN_SECONDS", 3),
        max_streams=values.get("CHATSITE_MAX_STREAMS", 1000),
        daily_budget=values.get("CHATSITE_DAILY_BUDGET"),
        public_url=values.get("CHATSITE_PUBLIC_URL"),
        access=access,
        trusted_proxies=values.get("CHATSITE_TRUSTED_PROXIES", ()),
        guest_retention_days=values.get("CHATSITE_GUEST_RETENTION_DAYS", 7),
        account_retention_days=values.get("CHATSITE_ACCOUNT_RETENTION_DAYS", 0),
        metrics_token=values.get("CHATSITE_METRICS_TOKEN"),
        email=values.get("CHATSITE_EMAIL_URL"),
        email_from=values.get("CHATSITE_EMAIL_FROM"),
    )


def _first_provider(values: Values) -> FirstProvider | None:
    profile, model = values.get("CHATSITE_PROFILE"), values.get("CHATSITE_MODEL")
    base_url = values.get("CHATSITE_BASE_URL") or (profile and profile.base_url)
    price_input, price_output = values.get("CHATSITE_PRICE_INPUT"), values.get("CHATSITE_PRICE_OUTPUT")
    if (price_input is None) != (price_output is None):
        raise SettingError("set both CHATSITE_PRICE_INPUT and CHATSITE_PRICE_OUTPUT, or neither")
    if not base_url:
        if given := next((name for name in _OF_A_PROVIDER if f"CHATSITE_{name}" in values), None):
            raise SettingError(f"CHATSITE_{given} needs CHATSITE_BASE_URL: set it to the provider's address")
        return None
    if not model:
        raise SettingError("CHATSITE_MODEL is missing: set it to the provider's id of the model to use")
    profile = profile or profile_for_url(base_url)
    protocol = values.get("CHATSITE_PROTOCOL") or usual_protocol(profile, base_url)
    endpoint = Endpoint(base_url, values.get("CHATSITE_API_KEY", ""), profile, protocol)
    return FirstProvider(endpoint, model, price_input, price_output, values.get("CHATSITE_UNIT_RATE"))


def _access(values: Values) -> Access:
    if "CHATSITE_PUBLIC_URL" in values:
        return Access(values.get("CHATSITE_ACCESS", Access.ACCOUNTS))
    if "CHATSITE_ACCESS" in values:
        raise SettingError("CHATSITE_ACCESS needs CHATSITE_PUBLIC_URL, the address that people will open")
    return Access.LOCAL


def _machines_time_zone() -> str:
    try:
        return get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError):
        raise SettingError("this machine's time zone has no known name: set CHATSITE_TIME_ZONE") from None


def _one_of(choices: list[StrEnum], text: str) -> StrEnum:
    for choice in choices:
        if choice == text.lower():
            return choice
    raise ValueError(f"{text!r} is not one of {', '.join(choices)}")


def _count_from(least: int, text: str) -> int:
    if not (text.isdecimal() and least <= int(text) <= _LARGEST_COUNT):
        raise ValueError(f"{text!r} is not a whole number from {least} to {_LARGEST_COUNT}, in digits only")
    return int(text)


def _likely_amount(check: slips.SlipCheck, text: str) -> int:
    amount = parse_amount(text)
    if slip := check(amount):
        raise ValueError(f"{slip} If it is right, set it in the admin instead, where you can confirm it.")
    return amount


def _folder(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError as error:
        raise ValueError(f"cannot use {text}: {error}") from None


def _url(text: str, *schemes: str) -> SplitResult:
    """No message quotes the URL, which may hold a password."""
    scheme, separator, _rest = text.partition("://")
    if not separator or scheme.lower() not in schemes:
        raise ValueError(f"it must start with {' or '.join(f'{known}://' for known in schemes)}")
    try:
        url = urlsplit(text)
        # PostgreSQL takes several hosts, each with its port.
        for host in url.netloc.rpartition("@")[2].split(","):
            _port = urlsplit(f"//{host}").port
    except ValueError:
        raise ValueError("its host or port is not valid; in a password, percent-encode / ? # [ ]") from None
    return url


def _with_lower_scheme(text: str, *schemes: str) -> str:
    return f"{_url(text, *schemes).scheme}://{text.partition('://')[2]}"


def _origin(text: str) -> str:
    """As a browser spells it in the Origin header."""
    url = _url(text, "https", "http")
    host = (url.hostname or "").encode("idna").decode()
    if url.username or not re.fullmatch(r"[a-z0-9-]+(\.[a-z0-9-]+)*|[0-9a-f:]+", host):
        raise ValueError("give one address, such as https://chat.example.com")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError("the site must be at the root of its host, so leave out the path")
    if url.scheme == "http" and host not in LOOPBACK_HOSTS:
        raise ValueError("a public address needs https://; http:// is only for trying it on localhost")
    port = "" if url.port in (None, 443 if url.scheme == "https" else 80) else f":{url.port}"
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def _networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    networks = tuple(ip_network(entry, strict=False) for entry in re.findall(r"[^\s,;]+", text))
    if any(network.network_address.is_unspecified for network in networks):
        raise ValueError("trusting every address would let visitors choose their own: name your proxies")
    return networks


def _time_zone(text: str) -> str:
    for name in available_timezones():
        if name.lower() == text.lower().replace(" ", "_"):
            return name
    raise ValueError(f"{text!r} is not a time zone name such as Europe/Paris or UTC")


def _database(text: str) -> dict[str, Any]:
    import environ

    url = _with_lower_scheme(text, "postgres", "postgresql", "sqlite")
    if url.startswith("sqlite:") and not re.match(r"sqlite:///[^:?]", url):
        raise ValueError("name a file, as in sqlite:////var/lib/chatsite/chatsite.sqlite3")
    database = dict(environ.Env.db_url_config(url))
    if not database["NAME"]:
        raise ValueError("end it with the database's name, as in postgres://user:password@host/chatsite")
    return database


def _redis_url(text: str) -> str:
    return _with_lower_scheme(text, "redis", "rediss", "unix")


def _email(text: str) -> dict[str, Any]:
    import environ

    return dict(environ.Env.email_url_config(_with_lower_scheme(text, "smtp", "smtp+tls", "smtp+ssl")))


def _token(text: str) -> str:
    if text.lower() in ("on", "off", "true", "false", "yes", "no", "none", "0", "1"):
        raise ValueError("it is a password and not a switch: use `openssl rand -hex 32`, or leave it empty")
    return text


VARIABLES: dict[str, Callable[[str], Any]] = {
    "CHATSITE_DATA_DIR": _folder,
    "CHATSITE_SECRET_KEY": str,
    "DATABASE_URL": _database,
    "REDIS_URL": _redis_url,
    "CHATSITE_TIME_ZONE": _time_zone,
    "CHATSITE_BASE_URL": clean_base_url,
    "CHATSITE_API_KEY": clean_api_key,
    "CHATSITE_MODEL": str,
    "CHATSITE_PROFILE": profile_named,
    "CHATSITE_PROTOCOL": partial(_one_of, list(Protocol)),
    "CHATSITE_PRICE_INPUT": partial(_likely_amount, slips.in_price),
    "CHATSITE_PRICE_OUTPUT": partial(_likely_amount, slips.in_price),
    "CHATSITE_UNIT_RATE": partial(_likely_amount, slips.in_unit_rate),
    "CHATSITE_LOCAL_MODEL": str,
    "CHATSITE_MAX_OUTPUT_TOKENS": partial(_count_from, 1),
    "CHATSITE_STREAM_DEADLINE": partial(_count_from, 1),
    "CHATSITE_GRACE_SECONDS": partial(_count_from, 0),
    "CHATSITE_SHUTDOWN_SECONDS": partial(_count_from, 0),
    "CHATSITE_MAX_STREAMS": partial(_count_from, 1),
    "CHATSITE_DAILY_BUDGET": parse_amount,
    "CHATSITE_PUBLIC_URL": _origin,
    "CHATSITE_ACCESS": partial(_one_of, [Access.ACCOUNTS, Access.GUESTS]),
    "CHATSITE_TRUSTED_PROXIES": _networks,
    "CHATSITE_GUEST_RETENTION_DAYS": partial(_count_from, 0),
    "CHATSITE_ACCOUNT_RETENTION_DAYS": partial(_count_from, 0),
    "CHATSITE_METRICS_TOKEN": _token,
    "CHATSITE_EMAIL_URL": _email,
    "CHATSITE_EMAIL_FROM": str,
}
