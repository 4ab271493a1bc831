"""What a guest's $0.10 buys, and what is recorded, from the `send` frame to a provider's socket."""

import asyncio
import uuid
from datetime import timedelta

import pytest
from django.utils import timezone

from chatsite import database
from chatsite.catalog.models import Model
from chatsite.catalog.pricing import refresh_due_prices
from chatsite.catalog.startup import apply_first_provider
from chatsite.chat import budget_notices, limits
from chatsite.config import Access, FirstProvider
from chatsite.ledger import learning
from chatsite.ledger.models import Charge
from chatsite.ledger.policy import current_policy
from chatsite.live.hub import Hub
from chatsite.money import parse_amount as usd
from chatsite.upstream.endpoint import Endpoint
from chatsite.upstream.profiles import PROFILES
from tests.live.test_hub import RecordingTab, next_frame, send
from tests.upstream.conftest import fresh_client  # noqa: F401
from tests.upstream.fake_provider import HANG, FakeProvider, Reply, answer, chunk, delta, error, stream

pytestmark = pytest.mark.django_db(transaction=True)

COUNTS = {"prompt_tokens": 10, "completion_tokens": 20}
TWENTY_TOKENS = stream(delta("word " * 20), HANG)


@pytest.fixture(autouse=True)
def guests(configure, monkeypatch):
    configure(access=Access.GUESTS, max_output_tokens=1024)
    monkeypatch.setattr(limits, "MESSAGES_PER_MINUTE", 1000)


class Guest:
    @classmethod
    async def at(cls, provider, profile, *, priced=True):
        prices = (usd("3"), usd("15")) if priced else (None, None)
        endpoint = Endpoint(provider.url, "sk-key", PROFILES[profile])
        await database.run(apply_first_provider, FirstProvider(endpoint, "m", *prices, None))
        guest = cls()
        guest.hub, guest.tab = Hub(), RecordingTab("home")
        guest.hub.tabs.add(guest.tab)
        return guest

    async def ask(self, text="Hi", chat=None, *, stops=False):
        _, chat = send(self.hub, chat, self.tab, text=text)
        frame = await next_frame(self.tab, *["delta"] * stops, "end", "error")
        if frame["type"] == "delta":
            self.hub.stop(self.tab, chat)
            frame = await next_frame(self.tab, "end")
        return frame


async def last_charge():
    return await database.run(Charge.objects.latest, "pk")


@pytest.mark.parametrize(
    ("profile", "priced", "reply", "messages"),
    [
        ("generic", False, answer("Hello", block=COUNTS), 40),
        ("ollama", False, answer("Hello", block=COUNTS), 40),
        ("genmux", True, answer("Hello", block=COUNTS | {"cost": 0.33, "cost_source": "estimated"}), 40),
        ("openai", True, error(500, "The server had an error"), 40),
        ("openai", True, TWENTY_TOKENS, 25),
    ],
    ids=["no price", "ollama", "no unit rate", "500", "stop"],
)
async def test_guest_who_spends_almost_nothing_is_not_refused(profile, priced, reply, messages):
    async with FakeProvider(reply) as provider:
        guest = await Guest.at(provider, profile, priced=priced)
        ends = [await guest.ask(stops=reply is TWENTY_TOKENS) for _ in range(messages)]
    assert [end.get("message") for end in ends] == [None] * messages


@pytest.mark.parametrize(("reply", "messages"), [(answer("Hello", block=COUNTS), 40), (TWENTY_TOKENS, 25)])
async def test_guest_who_stays_in_one_chat_is_not_refused_either(reply, messages):
    async with FakeProvider(reply) as provider:
        guest, chat = await Guest.at(provider, "openai"), uuid.uuid4()
        ends = [await guest.ask("Hi", chat, stops=reply is TWENTY_TOKENS) for _ in range(messages)]
    assert [end.get("message") for end in ends] == [None] * messages


async def test_long_first_message_goes_through_and_one_that_never_can_is_told_to_be_shorter():
    async with FakeProvider(answer("Hello", block=COUNTS)) as provider:
        guest = await Guest.at(provider, "openai")
        assert (await guest.ask("word " * 7_000))["status"] == "complete"
        message = (await guest.ask("word " * 39_000))["message"]
    assert "too long" in message and "shorter" in message and "resets" not in message
    assert provider.requests[0].json["max_completion_tokens"] == 1024


async def test_message_just_after_a_first_start_waits_for_the_price_that_lets_it_through(monkeypatch):
    refused, loop = asyncio.Event(), asyncio.get_running_loop()
    monkeypatch.setattr(budget_notices, "over_budget", lambda _: loop.call_soon_threadsafe(refused.set))
    prices = b'{"data": [{"id": "m", "pricing": {"prompt": "0.000003", "completion": "0.000015"}}]}'
    async with FakeProvider(Reply((refused, prices)), answer("Hello", block=COUNTS)) as provider:
        guest = await Guest.at(provider, "generic", priced=False)
        refreshing = asyncio.create_task(refresh_due_prices())
        await provider.until(lambda: provider.requests)
        end = await guest.ask("word " * 7_000)
        await refreshing
    assert (end.get("status"), (await last_charge()).output_cap) == ("complete", 1024)


@pytest.mark.parametrize(
    ("reply", "is_prompt_only"),
    [(error(500, "Oops"), True), (Reply((b"<title>500</title>",), 500), False), (error(502, "Oops"), False)],
)
async def test_only_the_providers_own_500_is_likely_to_be_free(reply, is_prompt_only):
    async with FakeProvider(reply) as provider:
        await (await Guest.at(provider, "openai")).ask()
    charge = await last_charge()
    assert (charge.likely == 0) == is_prompt_only
    assert charge.counted == (charge.input_bound * usd("0.000003") if is_prompt_only else charge.hold)


@pytest.mark.parametrize(("profile", "bills_on"), [("anthropic", True), ("openai", False)])
async def test_stop_at_a_provider_that_bills_on_is_estimated_as_a_whole_reply_and_says_why(profile, bills_on):
    whole = answer("word " * 250, block={"prompt_tokens": 10, "completion_tokens": 250})
    async with FakeProvider(whole, TWENTY_TOKENS) as provider:
        guest = await Guest.at(provider, profile)
        await guest.ask()
        cost = (await guest.ask(stops=True))["cost"]
    charge = await last_charge()
    assert (cost["output_tokens"] == 250, "go on billing" in cost["note"]) == (bills_on, bills_on)
    assert charge.likely == charge.cost < charge.counted == charge.ceiling


async def test_stop_keeps_the_providers_count_of_the_context_for_later_holds():
    counted = stream(chunk({"content": "a"}, usage={"prompt_tokens": 1000, "completion_tokens": 1}), HANG)
    async with FakeProvider(counted, TWENTY_TOKENS) as provider:
        guest, chat = await Guest.at(provider, "openai"), uuid.uuid4()
        await guest.ask("word " * 1000, chat, stops=True)
        for text in ("Go on", "And on"):
            await guest.ask(text, chat, stops=True)
            assert 1256 < (await last_charge()).input_bound < 1500


async def test_halved_context_is_recorded_as_sent_and_its_window_is_remembered_for_a_day():
    too_long = error(400, "This model's maximum context length is 3000 tokens.", "context_length_exceeded")
    brief = answer("Yes", block=COUNTS)
    async with FakeProvider(brief, too_long, TWENTY_TOKENS) as provider:
        guest, chat = await Guest.at(provider, "openai"), uuid.uuid4()
        await guest.ask("word " * 4000, chat)
        assert (await guest.ask("Short", chat, stops=True))["trimmed"] == 1
        charge = await last_charge()
        assert (charge.input_tokens < 20, charge.input_bound < 300, charge.text_sizes["messages"]) == (
            1,
            1,
            1,
        )
        assert (await guest.ask("Again", chat, stops=True))["trimmed"] == 1
    assert len(provider.requests) == 4

    def window_a_day_later():
        Model.objects.update(refused_at=timezone.now() - timedelta(hours=25))
        learning.forget_old_windows()
        return current_policy().model(None).context_window

    assert await database.run(window_a_day_later) is None


async def test_limit_on_output_per_minute_lowers_the_cap_and_is_not_taken_for_the_window():
    def at_most_600(request):
        cap = request.json["max_completion_tokens"]
        words = f"Request too large on output tokens per minute (OTPM): Limit 600, Requested {cap}."
        return error(429, words, "rate_limit_exceeded") if cap > 600 else answer("Yes", block=COUNTS)

    async with FakeProvider(at_most_600) as provider:
        guest, chat = await Guest.at(provider, "groq"), uuid.uuid4()
        ends = [await guest.ask("word " * 1000, chat) for _ in range(2)]
    assert [(end.get("status"), end.get("trimmed")) for end in ends] == [("complete", 0)] * 2
    assert (await last_charge()).output_cap == 600


async def test_halved_context_never_counts_for_more_than_was_held():
    counted = answer("Yes", block={"prompt_tokens": 2000, "completion_tokens": 1})
    async with FakeProvider(counted, counted, error(400, "prompt is too long"), TWENTY_TOKENS) as provider:
        guest, chat = await Guest.at(provider, "openai"), uuid.uuid4()
        for text in ("Hi", "word " * 2000):
            await guest.ask(text, chat)
        assert (await guest.ask("Short", chat, stops=True))["trimmed"] == 1
    charge = await last_charge()
    assert charge.counted == charge.ceiling <= charge.hold


async def test_message_that_fits_a_named_window_only_with_a_lower_cap_is_answered_at_once():
    def within_2000(request):
        wanted = 1300 + request.json["max_completion_tokens"]
        words = f"Request too large on tokens per minute (TPM): Limit 2000, Requested {wanted}."
        return error(413, words, "rate_limit_exceeded") if wanted > 2000 else answer("Yes", block=COUNTS)

    async with FakeProvider(within_2000) as provider:
        end = await (await Guest.at(provider, "groq")).ask("word " * 1300)
    assert end["status"] == "complete"
    assert (await last_charge()).output_cap == provider.requests[-1].json["max_completion_tokens"] > 400
