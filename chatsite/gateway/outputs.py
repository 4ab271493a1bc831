"""What a model hands to the gateway: a counted prompt and the tokens that will answer it."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import NamedTuple


class Token(NamedTuple):
    text: str
    reasoning: bool = False
    # Several model tokens can make up one character, and the end-of-text token has no text.
    billed: int = 1


class EndOfOutput(NamedTuple):
    reason: str


class ModelError(Exception):
    """The model broke down after the call had been accepted."""


@dataclass(frozen=True)
class ModelOutput:
    prompt_tokens: int
    # Nothing is generated until this is iterated. Its last item is an EndOfOutput.
    tokens: AsyncGenerator[Token | EndOfOutput, None]
