"""What can be changed while the gateway runs. The command line and the controls share these names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from chatsite.gateway.errors import invalid
from chatsite.gateway.faults import Fault

LARGEST_NUMBER = 10**9


def described(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class GatewaySettings:
    pace: float = described(0.0, "tokens a second from the scripted model; 0 is instant")
    tokens: int = described(0, "length of a scripted reply that sets none itself; 0 is the usual answer")
    stall: float = described(0.0, "seconds to withhold the response headers")
    cancel_lag: float = described(0.0, "seconds that generation and billing go on after a disconnect")
    settle_delay: float = described(0.0, "genmux: seconds from the end of a call until it is settled")
    timeout: float = described(4 * 3600.0, "seconds after which a call is cut off")
    fault: str = described("", "a fault for every call, such as 502 or 'cut 10'")
    fault_rate: float = described(1.0, "the share of calls, from 0 to 1, that get that fault")
    next_faults: tuple[str, ...] = described((), "faults for the next calls, one each")
    retry_after: int = described(1, "Retry-After on a 429 or 503 fault, in seconds")
    context_length: int = described(131_072, "the scripted model's window, in tokens")
    page_size: int = described(100, "genmux: the most generations in one page of the list")
    api_key: str = described("", "accept only this key")
    hide_prices: bool = described(False, "leave prices out of /v1/models")
    strict_turns: bool = described(False, "refuse empty turns, and turns that do not alternate")
    show_running: bool = described(False, "genmux: an unsettled generation is 'running' instead of 404")
    bare_usage: bool = described(False, "genmux: send usage after the finish, on a frame with no choices")

    def changed(self, changes: Mapping[str, Any]) -> "GatewaySettings":
        settings = replace(self, **{name: _checked(name, value) for name, value in changes.items()})
        for fault in filter(None, (settings.fault, *settings.next_faults)):
            Fault.parse(fault)
        return settings


DEFAULTS = {setting.name: setting.default for setting in fields(GatewaySettings)}


def _checked(name: str, value: Any) -> Any:
    if name not in DEFAULTS:
        raise invalid(name, f"is not a setting; these are: balance, {', '.join(DEFAULTS)}")
    kind = type(DEFAULTS[name])
    if kind is tuple:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return tuple(value)
        raise invalid(name, "must be a list of strings")
    if type(value) is not kind and (type(value), kind) != (int, float):
        raise invalid(name, f"must be of type {kind.__name__}")
    if kind in (int, float):
        least, most = int(name == "page_size"), 1 if name == "fault_rate" else LARGEST_NUMBER
        if not least <= value <= most:
            raise invalid(name, f"must be from {least} to {most}")
    return value


def checked_balance(value: Any) -> str | None:
    if value is None or (isinstance(value, str) and re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", value)):
        return value
    raise invalid("balance", 'must be dollars as a decimal string, such as "0.25"')
