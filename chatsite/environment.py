"""Reads named values from the environment and `.env`, so that none is skipped in silence."""

import io
import os
import re
from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream

_PREFIX = "CHATSITE_"
_QUOTES = ('""', "''", "“”", "‘’")
# Kubernetes defines these for every service whose name starts with "chatsite".
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_\w+)=.*|\w+_PORT=(tcp|udp)://.*")
# Narrow, since a random key or password may hold a dollar sign too.
_SHELL_EXPANSION = re.compile(r"\$\{\w+(:?-.*)?\}|^\$\(.+ .+\)$|^`.+`$|^\$[A-Z_]+(/|$)")
_SECOND_SETTING = re.compile(rf"(?:{_PREFIX}\w+|DATABASE_URL|REDIS_URL)(?=\s*=)", re.IGNORECASE)
_INVISIBLE = "\u200b\u2060\ufeff"
# Words that people add to a setting's name, and other words for a budget.
_FILLERS = {"CHAT", "SITE", "USD", "DOLLARS", "MAX", "PER", "IN", "TOTAL", "GLOBAL"}
_PERIODS = {"DAILY", "DAY", "WEEKLY", "WEEK", "MONTHLY", "MONTH", "LIMIT", "CAP"}
_SPENDING = ("SPEND", "SPENDING", "COST")
_OPTIONS = {f"{_PREFIX}{option.upper()}": option for option in ("host", "port", "workers")}


class SettingError(Exception):
    """Not an ImproperlyConfigured, which Django's command line would swallow."""


def read_variables(known: Collection[str]) -> dict[str, str]:
    """The environment wins over a `.env` in the working directory."""
    return {**_read_env_file(Path(".env"), known), **os.environ}


def parse_variables(texts: Mapping[str, str], parsers: Mapping[str, Callable[[str], Any]]) -> dict[str, Any]:
    """Each variable's value by its parser. One that is empty counts as not set."""
    values = {}
    for name, text in {name.upper(): _unquoted(text) for name, text in texts.items()}.items():
        if text and name in parsers:
            values[name] = _parse(name, text, parsers[name])
        elif text and name.startswith(_PREFIX) and not _SERVICE_LINK.fullmatch(f"{name}={text}"):
            raise SettingError(f"{name} is not a setting. {_advice(name, parsers)}")
    return values


def refuse_lookalikes(
    texts: Mapping[str, str], given: Collection[str], known: Collection[str], distinctive: Collection[str]
) -> None:
    """Refuses a name that lacks our prefix but is plainly meant for a setting that is not `given`."""
    for name, text in texts.items():
        if _unquoted(text) and name.upper() not in known and not name.upper().startswith(_PREFIX):
            is_numeric = re.search(r"\d", text)
            meant = _setting_meant(name, known, distinctive if is_numeric else ())
            if meant and meant not in given:
                advice = f"Did you mean {meant}? If {name} is another program's, set both."
                raise SettingError(f"{name} is not a setting. {advice}")


def _setting_meant(name: str, known: Collection[str], distinctive: Collection[str]) -> str | None:
    words = re.findall(r"[A-Z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
    stems = distinctive
    for count in (1, 2):
        if get_close_matches("".join(words[:count]), [_PREFIX.rstrip("_")], cutoff=0.85):
            words, stems = words[count:], [each.removeprefix(_PREFIX) for each in known if _PREFIX in each]
            break
    words = [word for word in words if word not in _FILLERS]
    rest = [word for word in words if word not in _PERIODS]
    is_budget = len(rest) == 1 and (
        get_close_matches(rest[0], ["BUDGET"], cutoff=0.8) or (rest[0] in _SPENDING and rest != words)
    )
    if is_budget and stems:
        return f"{_PREFIX}DAILY_BUDGET"
    for spelling in ("_".join(words), "_".join(reversed(words))):
        # Another program's own prefix makes the name longer by more than a slip of the hand.
        alike = [stem for stem in stems if abs(len(stem) - len(spelling)) <= 1]
        if nearest := get_close_matches(spelling, alike, n=1, cutoff=0.85):
            return _PREFIX + nearest[0]
    return None


def _parse(name: str, text: str, parser: Callable[[str], Any]) -> Any:
    if re.search(r"[\x00-\x1f\ud800-\udfff]", text):
        cause = "look for a quote that is not closed, or a backslash inside double quotes"
        raise SettingError(f"{name} has a line break or another character that is not text: {cause}")
    if _SHELL_EXPANSION.search(text):
        raise SettingError(f"{name} holds a variable or a command that nothing has expanded: write its value")
    if second := _SECOND_SETTING.search(text):
        raise SettingError(f"{name} has {second[0]} in its value: give each setting a line of its own")
    try:
        return parser(text)
    except ValueError as error:
        raise SettingError(f"{name}: {error}") from None


def _advice(name: str, known: Collection[str]) -> str:
    if name in _OPTIONS:
        return f"Use `serve --{_OPTIONS[name]}`."
    by_stem = {each.removeprefix(_PREFIX): each for each in known}
    if nearest := get_close_matches(name.removeprefix(_PREFIX), by_stem, n=1):
        return f"Did you mean {by_stem[nearest[0]]}?"
    return "docs/configuration.md lists them all."


def _read_env_file(path: Path, known: Collection[str]) -> dict[str, str]:
    # Unlike pathlib, `lexists` does not raise in a directory that is closed to us, as root's is after
    # `sudo -u`. A folder of that name is usually a virtual environment.
    if not os.path.lexists(path) or path.is_dir():
        return {}
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingError(".env is not UTF-8 text: save it again as UTF-8") from None
    except OSError as error:
        raise SettingError(f"cannot read .env: {error.strerror}") from None
    values: dict[str, str] = {}
    # python-dotenv's own loader skips a line that it cannot read, and with it perhaps a budget.
    for name, value, (source, start), failed in parse_stream(io.StringIO(text)):
        line = start + source[: len(source) - len(source.lstrip())].count("\n")
        if failed or (name and (value is None or not re.fullmatch(r"[\w.-]+", name))):
            raise SettingError(f".env, line {line}: write it as NAME=value, with any quotes closed")
        if name and value is not None:
            if name in known and values.get(name) and not value.strip():
                raise SettingError(f".env, line {line}: {name} is empty here, which undoes its earlier line")
            values[_checked_name(name, known, line)] = value
    return values


def _checked_name(name: str, known: Collection[str], line: int) -> str:
    """The file may hold other programs' variables too, so only a near miss of ours is refused."""
    nearest = get_close_matches(name.upper().replace("-", "_"), known, n=1, cutoff=0.91)
    if nearest and name.upper() not in known:
        raise SettingError(f".env, line {line}: {name} is not a setting. Did you mean {nearest[0]}?")
    return name


def _unquoted(text: str) -> str:
    """Docker's env files and Windows' `set` hand over the quotes too."""
    text = text.strip().strip(_INVISIBLE)
    return text[1:-1].strip() if len(text) > 1 and text[0] + text[-1] in _QUOTES else text
