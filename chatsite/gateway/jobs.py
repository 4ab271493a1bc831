"""Reads the request bodies of the three endpoints into one shape."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from chatsite.gateway.errors import invalid

T = TypeVar("T")
Body = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")
CAP_FIELDS = {
    "chat": ("max_completion_tokens", "max_tokens"),
    "responses": ("max_output_tokens",),
    "completions": ("max_completion_tokens", "max_tokens"),
}
TYPE_NAMES = {bool: "true or false", int: "an integer", str: "a string", dict: "an object"}
MOST_PROMPTS = 64
MOST_STOPS = 16


class PromptMessage(NamedTuple):
    role: str
    text: str


# A conversation, or the raw text of a legacy completion.
Prompt = list[PromptMessage] | str


@dataclass(frozen=True)
class Job:
    protocol: str
    model: str
    prompts: list[Prompt]
    stream: bool
    include_usage: bool
    cap: int | None
    echo: bool
    stop: list[str]
    sampling: dict[str, float]


def read_job(protocol: str, body: Body) -> Job:
    model = _optional(body, "model", str)
    if not model:
        raise invalid("model", "is required")
    stream = bool(_optional(body, "stream", bool))
    options = _optional(body, "stream_options", dict)
    if options is not None and not stream:
        raise invalid("stream_options", "can only be set when 'stream' is true")
    if _optional(body, "n", int) not in (None, 1):
        raise invalid("n", "must be 1")
    return Job(
        protocol=protocol,
        model=model,
        prompts=_prompts(protocol, body),
        stream=stream,
        include_usage=bool(_optional(options or {}, "include_usage", bool)),
        cap=_cap(protocol, body),
        echo=protocol == "completions" and bool(_optional(body, "echo", bool)),
        stop=_strings(body, "stop", MOST_STOPS) if body.get("stop") else [],
        sampling=_sampling(body),
    )


def require_strict_turns(prompt: Prompt) -> None:
    if isinstance(prompt, str):
        return
    if any(not turn.text.strip() for turn in prompt):
        raise invalid("messages", "must not hold an empty turn")
    roles = [turn.role for turn in prompt if turn.role in ("user", "assistant")]
    if roles[:1] != ["user"] or roles[-1] != "user" or any(a == b for a, b in pairwise(roles)):
        raise invalid("messages", "must alternate between user and assistant, with the user first and last")


def _optional(body: Body, name: str, kind: type[T]) -> T | None:
    value = body.get(name)
    if value is not None and type(value) is not kind:
        raise invalid(name, f"must be {TYPE_NAMES[kind]}")
    return value


def _cap(protocol: str, body: Body) -> int | None:
    for name in CAP_FIELDS[protocol]:
        if (cap := _optional(body, name, int)) is not None:
            if cap < 1:
                raise invalid(name, "must be at least 1")
            return cap
    return None


def _sampling(body: Body) -> dict[str, float]:
    given = {name: body[name] for name in ("temperature", "top_p") if body.get(name) is not None}
    for name, value in given.items():
        most = 2 if name == "temperature" else 1
        if type(value) not in (int, float) or not 0 <= value <= most:
            raise invalid(name, f"must be a number from 0 to {most}")
    return given


def _strings(body: Body, name: str, most: int) -> list[str]:
    value = body.get(name)
    items: list[Any] = value if isinstance(value, list) else [value]
    if not 0 < len(items) <= most or not all(isinstance(item, str) and item for item in items):
        raise invalid(name, f"must be a string or a list of up to {most} strings, none of them empty")
    return items


def _prompts(protocol: str, body: Body) -> list[Prompt]:
    if protocol == "completions":
        return list(_strings(body, "prompt", MOST_PROMPTS))
    if protocol == "chat":
        return [_turns(body.get("messages"), "messages")]
    given, instructions = body.get("input"), _optional(body, "instructions", str)
    turns = [PromptMessage("user", given)] if isinstance(given, str) else _turns(given, "input")
    return [[PromptMessage("system", instructions), *turns] if instructions else turns]


def _turns(items: Any, param: str) -> list[PromptMessage]:
    if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
        raise invalid(param, "must be a list of one or more messages")
    messages = [item for item in items if item.get("type") != "reasoning"]
    if not messages or any(message.get("role") not in ROLES for message in messages):
        raise invalid(param, f"must give each message one of the roles {', '.join(ROLES)}")
    return [PromptMessage(message["role"], _text(message.get("content"), param)) for message in messages]


def _text(content: Any, param: str) -> str:
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        return "".join(part["text"] for part in content)
    raise invalid(param, "must give each message's content as a string or a list of text parts")
