"""How a reply is written: one framer for each protocol and dialect."""

from chatsite.gateway.dialects import GENMUX, Dialect
from chatsite.gateway.framing.base import Framer
from chatsite.gateway.framing.chunks import ChatFramer, CompletionsFramer, GenmuxFramer
from chatsite.gateway.framing.responses import ResponsesFramer

XARK_FRAMERS: dict[str, type[Framer]] = {
    "chat": ChatFramer,
    "completions": CompletionsFramer,
    "responses": ResponsesFramer,
}


def framer_for(dialect: Dialect, protocol: str) -> type[Framer]:
    return GenmuxFramer if dialect is GENMUX else XARK_FRAMERS[protocol]
