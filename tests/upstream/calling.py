"""Runs a call against a scripted provider, or a reader on bytes, and gathers what comes out."""

from dataclasses import dataclass, field
from itertools import takewhile

from chatsite.upstream.call import READERS, Call
from chatsite.upstream.endpoint import Endpoint, Message, Request
from chatsite.upstream.events import Outcome, Reasoning, Retracted, Text, Waiting
from chatsite.upstream.profiles import PROFILES, Protocol
from tests.upstream.fake_provider import FakeProvider

KEY = "sk-test-0123456789abcdef"
REQUEST = Request("fake", [Message("user", "Hi")], 100)


@dataclass
class Result:
    events: list = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)
    requests: list = field(default_factory=list)

    @property
    def answer(self):
        standing = takewhile(lambda event: event != Retracted(), reversed(self.events))
        return "".join([event.text for event in standing if isinstance(event, Text)][::-1])

    @property
    def reasoning(self):
        return "".join(event.text for event in self.events if isinstance(event, Reasoning))

    @property
    def waits(self):
        return [event for event in self.events if isinstance(event, Waiting)]

    @property
    def cause(self):
        return self.outcome.failure and self.outcome.failure.cause


def endpoint_at(url, profile="generic", protocol="chat", key=KEY):
    return Endpoint(url, key, PROFILES[profile], Protocol(protocol))


def prepare(url, profile="generic", protocol="chat", request=REQUEST, key=KEY, **options):
    """A coroutine function that runs the call, and the result that it fills in."""
    call = Call(endpoint_at(url, profile, protocol, key), request, **options)
    result = Result(outcome=call.outcome)

    async def gather():
        async for event in call.events():
            result.events.append(event)

    return gather, result


async def call_at(url, **options):
    call, result = prepare(url, **options)
    await call()
    return result


async def play(*replies, tls=None, **options):
    async with FakeProvider(*replies, tls=tls) as provider:
        result = await call_at(provider.url, **options)
    result.requests = provider.requests
    return result


def read(*pieces, profile="generic", protocol="chat"):
    result = Result()
    reader = READERS[Protocol(protocol)](PROFILES[profile], result.outcome)
    for piece in pieces:
        if not reader.ending:
            result.events += reader.feed(piece)
    if not reader.ending:
        result.events += reader.finish()
    result.outcome.ending, result.outcome.failure = reader.ending, reader.failure
    return result


def split_randomly(data, random, longest):
    pieces, start = [], 0
    while start < len(data):
        end = start + random.randint(1, longest)
        pieces.append(data[start:end])
        start = end
    return pieces
