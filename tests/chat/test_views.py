from datetime import timedelta
from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.test import Client

from chatsite.accounts.identity import COOKIE_NAME
from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat, Turn
from chatsite.chat.views.history import CHATS_PER_PAGE
from chatsite.chat.views.turns import TURNS_PER_PAGE
from chatsite.config import Access
from chatsite.ledger.models import Budget, Charge
from chatsite.money import parse_amount
from tests.chat.stored_chats import store_chats
from tests.ledger.books import Books, usage

pytestmark = pytest.mark.django_db

READS = ["", "turns/", "turns/{key}/", "turns/{key}/cost/", "export.md", "export.json"]
CHANGES = ["rename/", "pin/", "delete/", "turns/{key}/show/"]


@pytest.fixture
def client(client):
    client.cookies[COOKIE_NAME] = "mine"
    return client


def store(*exchanges, cookie="mine", **figures):
    return store_chats(cookie, [exchanges or [("Question", "Answer")]], **figures)[0]


def add_sibling(turn, answer):
    charge = Charge.objects.get(pk=turn.charge_id)
    charge.pk = None
    charge.save()
    fields = {"chat": turn.chat, "parent": turn.parent, "prompt": turn.prompt}
    return Turn.objects.create(key=uuid4(), charge=charge, answer=answer, **fields)


@async_to_sync
async def body(download):
    """It reads the database on threads of its own, so its test must commit."""
    return b"".join([piece async for piece in download]).decode()


def titles(client, **query):
    return [row["title"] for row in client.get("/chats/", query).json()["chats"]]


def answers(response):
    return [turn["answer"] for turn in response.json()["turns"]]


def explanation(client, chat):
    return client.get(f"/c/{chat.pk}/turns/{chat.leaf}/cost/").text


def test_looking_around_sets_the_cookie_and_stores_no_visitor():
    client = Client()
    for path in ("/", "/chats/", "/usage/", "/chats/delete/"):
        assert client.get(path).status_code == 200
    assert client.post("/outlook/").status_code == 200
    assert client.cookies[COOKIE_NAME].value
    assert not Visitor.objects.exists()


@pytest.mark.parametrize("path", READS + CHANGES)
def test_only_its_owner_can_reach_a_chat(client, path):
    ask = client.post if path in CHANGES else client.get
    for cookie, status in (("theirs", 404), ("mine", 200)):
        chat = store(cookie=cookie)
        url = f"/c/{chat.pk}/{path.format(key=chat.leaf)}"
        assert ask(url, {"title": "New"}).status_code == status


def test_a_turn_cannot_be_reached_through_another_chat(client):
    mine, theirs = store(), store(("Secret", "Secret"), cookie="theirs")
    assert client.get(f"/c/{mine.pk}/turns/{theirs.leaf}/").status_code == 404
    assert answers(client.get(f"/c/{mine.pk}/turns/", {"turn": theirs.leaf})) == ["Answer"]


@pytest.mark.parametrize("path", CHANGES)
def test_a_change_needs_a_post_with_its_token(path):
    client, chat = Client(enforce_csrf_checks=True), store()
    client.cookies[COOKIE_NAME] = "mine"
    url = f"/c/{chat.pk}/{path.format(key=chat.leaf)}"
    assert client.get(url).status_code == 405
    assert "The form has expired" in client.post(url, {"title": "New"}).text
    assert Chat.objects.get().title == "Question"


@pytest.mark.parametrize("query", [{"skip": "-1"}, {"skip": "9" * 30}, {"q": "\0"}, {"q": "x" * 201}])
def test_a_bad_query_is_a_bad_request(client, query):
    assert client.get("/chats/", query).status_code == 400


@pytest.mark.parametrize("title", ["", "   ", "x" * 101, "a\0b"])
def test_a_bad_title_is_refused(client, title):
    assert client.post(f"/c/{store().pk}/rename/", {"title": title}).status_code == 400
    assert Chat.objects.get().title == "Question"


def test_stored_text_stays_text_in_the_page(client):
    markup = "</script></title><b>bold</b>"
    chat = store((markup, markup), resolved_model=markup)
    assert "<b>" not in client.get(f"/c/{chat.pk}/").text + explanation(client, chat)


def test_a_long_chat_comes_a_page_at_a_time_from_its_end(client):
    everything = [str(number) for number in range(2 * TURNS_PER_PAGE + 5)]
    chat = store(*(("Next", answer) for answer in everything))
    found, query = [], {}
    for _ in range(3):
        response = client.get(f"/c/{chat.pk}/turns/", query)
        found = answers(response) + found
        query = {"before": response.json()["turns"][0]["id"]}
    assert found == everything


def test_a_turn_early_in_a_long_chat_comes_with_one_page_and_the_rest_follows(client):
    everything = [str(number) for number in range(3 * TURNS_PER_PAGE + 5)]
    chat = store(*(("Next", answer) for answer in everything))
    path, keys = f"/c/{chat.pk}/turns/", dict(chat.turns.values_list("answer", "key"))
    assert answers(client.get(path, {"turn": keys["30"]})) == everything[20:40]
    assert len(client.get(f"/c/{chat.pk}/", {"turn": keys["0"]}).context["chat"]["turns"]) == TURNS_PER_PAGE
    response = client.post(f"{path}{keys['0']}/show/")
    assert response.json()["last"] == str(chat.leaf)
    found = answers(response)
    assert found == everything[:TURNS_PER_PAGE]
    for _ in range(3):
        found += answers(client.get(path, {"after": keys[found[-1]]}))
    assert found == everything


def test_pages_and_the_export_keep_to_the_branch_that_a_tab_shows(client):
    chat = store(("One", "first"), ("Two", "chosen"))
    other = add_sibling(chat.turns.get(answer="chosen"), "on screen")
    assert answers(client.get(f"/c/{chat.pk}/turns/", {"after": other.parent, "through": other.key})) == [
        "on screen"
    ]
    assert answers(client.get(f"/c/{chat.pk}/turns/", {"through": other.key})) == ["first", "on screen"]
    assert client.get(f"/c/{chat.pk}/export.md", {"through": "nonsense"}).status_code == 400


def test_stepping_to_a_sibling_shows_and_keeps_its_branch(client):
    chat = store(("One", "first"), ("Two", "second"))
    first = chat.turns.get(answer="first")
    other = add_sibling(first, "other")
    response = client.post(f"/c/{chat.pk}/turns/{other.key}/show/")
    assert response.json()["turns"][0]["siblings"] == [str(first.key), str(other.key)]
    assert response.json()["total"] == "$0.000594"
    assert answers(client.get(f"/c/{chat.pk}/turns/")) == ["other"]
    assert answers(client.post(f"/c/{chat.pk}/turns/{first.key}/show/")) == ["first", "second"]


def test_history_is_paged_with_pinned_chats_first(client):
    names = [f"Chat {number}" for number in range(CHATS_PER_PAGE + 3)]
    chats = store_chats("mine", [[(name, "")] for name in names])
    store(cookie="theirs")
    client.post(f"/c/{chats[-1].pk}/pin/", {"pinned": "true"})
    assert titles(client) + titles(client, skip=CHATS_PER_PAGE) == names[-1:] + names[:-1]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("RIVER", ["Water"]),
        ("长江", ["Water"]),
        ("江", ["Water"]),
        ("привет", ["Signs"]),
        ("éTÉ (", ["Signs"]),
        ("%", ["Signs"]),
        ("a_b", []),
        ("delta river", ["Water"]),
        ('"longest river"', ["Water"]),
        ('"river longest"', []),
        ("river привет", []),
    ],
)
def test_search_finds_every_word_in_ones_own_chats(client, query, found):
    store(("Water", "The longest river: 中国的长江很长"), ("And its delta?", "axb"))
    store(("Signs", "Привет, 100% Été (hot)"))
    store(("Theirs", "river 长江 привет %"), cookie="theirs")
    assert titles(client, q=query) == found


@pytest.mark.parametrize(
    "forms",
    [
        ["don't", "don\u2019t", "DON\u02bcT"],
        ["l'été", "L\u2019ÉTÉ"],
        ["3-5", "3\u20135", "3\u20115", "3\u22125"],
        ["so--no", "so—no", "so---no"],
        ["wait...", "wait…"],
        ["10 km", "10\u00a0km", "10\u202fkm", "10 \n km", "10\u3000km"],
    ],
)
def test_search_takes_any_form_of_a_punctuation_mark_for_any_other(client, forms):
    store_chats(
        "mine", [[("Question", f"Well, {form} then")] for form in [*forms, "don t 35 sono 10km wait"]]
    )
    for form in forms:
        rows = client.get("/chats/", {"q": f'"{form}"'}).json()["chats"]
        assert [row["excerpt"][1] for row in rows] == forms


@pytest.mark.parametrize(
    ("query", "is_found"),
    [
        ("«guten Tag»", True),
        ("„guten Tag“", True),
        ('" guten "', True),
        ("--force", False),
        ("-force", True),
        ("[a-z]\\d", True),
        ("Title-force", False),
        ("—" * 99 + "x", False),
    ],
)
def test_search_reads_quotes_of_any_kind_and_the_rest_as_text(client, query, is_found):
    store(("Title", '"guten Tag" -force [a-z]\\d ' + "-" * 300))
    assert bool(titles(client, q=query)) == is_found


def test_a_word_that_is_only_in_the_title_leaves_the_next_to_lead_to_a_turn(client):
    client.post(f"/c/{store().pk}/rename/", {"title": "Plans"})
    assert client.get("/chats/", {"q": "plans answer"}).json()["chats"][0]["excerpt"][1] == "Answer"


def test_the_policy_stamp_changes_with_a_budget_and_with_the_day(client, settings):
    def stamp():
        return client.get("/").context["start"]["policy"]

    settings.TIME_ZONE = "Etc/GMT+12"
    stamps = [stamp(), stamp()]
    Budget.objects.create(scope="visitor", amount=parse_amount("1"))
    stamps.append(stamp())
    settings.TIME_ZONE = "Etc/GMT-12"
    assert stamps[0] == stamps[1] != stamps[2] != stamp()


def test_a_search_result_leads_to_its_turn_on_any_branch(client):
    chat = store()
    hidden = add_sibling(chat.turns.get(), "a Needle here")
    (row,) = client.get("/chats/", {"q": "needle"}).json()["chats"]
    assert row["excerpt"][1:] == ["Needle", " here"]
    assert answers(client.get(f"/c/{chat.pk}/turns/", {"turn": row["turn"]})) == [hidden.answer]


@pytest.mark.parametrize(
    ("before", "shown"),
    [
        ("The Yangtze river is the ", "…river is the "),
        ("Look, a very long shiny ", "…very long shiny "),
        ("长江" * 20, "…" + "长江" * 8),
    ],
)
def test_an_excerpt_starts_at_a_whole_word(client, before, shown):
    store(("Question", f"{before}needle"))
    assert client.get("/chats/", {"q": "needle"}).json()["chats"][0]["excerpt"] == [shown, "needle", ""]


def test_listing_takes_no_more_queries_for_more_chats(client, django_assert_max_num_queries):
    store_chats("mine", [[("Question", "Answer")] * 3] * 50)
    with django_assert_max_num_queries(3):
        assert len(titles(client)) == CHATS_PER_PAGE


def test_a_cost_is_explained_by_kind_of_token(client):
    prices = {"source": "operator", "input": parse_amount("2"), "output": parse_amount("8")}
    chat = store(
        prices=prices | {"cached_input": parse_amount("0.5")},
        input_tokens=1000,
        cached_tokens=900,
        reasoning_tokens=30,
        first_token_ms=250,
        duration_ms=2250,
    )
    text = explanation(client, chat)
    assert "Input</th><td>1,000</td><td>$2.00<" in text
    assert "of which cached</th><td>900</td><td>$0.50<" in text
    assert "of which reasoning</th><td>30</td><td>$8.00<" in text
    assert all(words in text for words in ("0.25 s", "35 tokens/s", "reported", "set by the operator"))


@pytest.mark.parametrize(
    "timing", [{"duration_ms": 251}, {"text_sizes": {"deltas": 1}}, {"delivered_tokens": 5}]
)
def test_no_speed_is_given_for_tokens_that_were_not_seen_arriving(client, timing):
    text = explanation(client, store(**{"first_token_ms": 250, "duration_ms": 2250} | timing))
    assert "0.25 s" in text
    assert "tokens/s" not in text


@pytest.mark.parametrize(("resolved", "is_named"), [("", False), ("stored", False), ("stored-0613", True)])
def test_a_cost_names_the_model_that_answered_if_another_was_asked_for(client, resolved, is_named):
    text = explanation(client, store(resolved_model=resolved))
    assert "Model</dt><dd>stored<" in text
    assert (f"Served as</dt><dd>{resolved}<" in text) == is_named


def test_the_card_has_the_ceiling_and_says_why_an_estimate_is_for_a_whole_reply(client):
    figures = {
        "status": "stopped",
        "basis": "estimated",
        "ceiling": parse_amount("0.01"),
        "has_final_usage": False,
    }
    assert "<dd>$0.01</dd>" in (card := explanation(client, store(**figures)))
    assert "whole reply" not in card
    assert "whole reply" in explanation(client, store(**figures, bills_after_stop=True))


def test_forecast_gives_the_likely_cost_and_near_a_budget_the_hold_with_its_hidden_prompt(client):
    books = Books()
    books.model.calibration = {"hidden": 3000, "most_hidden": 4000}
    books.model.save()
    books.reply()

    def forecast():
        return client.post("/outlook/", {"max_tokens": 1000, "draft_bytes": 192}).json()["forecast"]

    assert forecast() == "Next reply: about $0.0034"
    books.budget("0.05")
    assert forecast() == "Next reply: about $0.0034"
    books.reply(usage(cost="0.04"))
    assert forecast() == "Next reply: about $0.0034, at most $0.0062"


@pytest.mark.django_db(transaction=True)
def test_a_turn_with_no_charge_is_shown_and_exported(client):
    chat = store()
    Turn.objects.update(charge=None)
    (turn,) = client.get(f"/c/{chat.pk}/turns/").json()["turns"]
    assert (turn["answer"], turn["model"], turn["status"], turn["cost"]) == (
        "Answer",
        "stored",
        "complete",
        None,
    )
    assert all("Answer" in body(client.get(f"/c/{chat.pk}/export.{kind}")) for kind in ("md", "json"))
    assert client.get(f"/c/{chat.pk}/turns/{chat.leaf}/cost/").status_code == 404


def test_the_providers_words_are_shown_only_on_a_local_site(client, configure):
    path = f"/c/{store(status='failed', detail='Account 42 is overdue').pk}/turns/"
    assert "Account 42" in client.get(path).text
    configure(access=Access.GUESTS)
    assert "Account 42" not in client.get(path).text


def test_deleting_everything_keeps_the_costs_and_other_peoples_chats(client):
    store()
    theirs = store(cookie="theirs")
    client.post("/chats/delete/")
    assert list(Chat.objects.all()) == [theirs]
    assert str(client.get("/usage/").context["whole"].total) == "$0.000198"


def test_usage_is_by_day_and_never_adds_units_together(client):
    store_chats("mine", [[("Question", "Answer")]] * 3, apart=timedelta(days=20))
    store(pretend=True)
    store(cost=None, provider_cost=parse_amount("2"), provider_unit="credits")
    store(provider_cost=parse_amount("3"), provider_unit="credits")
    store(cookie="theirs")
    context = client.get("/usage/").context
    assert [tally.replies for _, tally in context["days"]] == [4, 1]
    assert set(str(context["whole"].total).split(" · ")) == {"$0.000594", "2.00 credits", "$0.000198 pretend"}


def test_a_guest_is_told_what_is_stored_and_for_how_long(client, configure):
    assert "operator can read" not in client.get("/").text
    configure(access=Access.GUESTS, guest_retention_days=3)
    text = client.get("/").text
    assert all(words in text for words in ("operator can read", "deleted 3 days after", "/accounts/sign-in/"))
    assert "/admin/" not in text


@pytest.mark.parametrize("is_staff", [False, True])
def test_a_user_can_sign_out_and_only_an_operator_sees_the_admin(client, configure, is_staff):
    configure(access=Access.ACCOUNTS)
    assert client.get("/").status_code == 302
    client.force_login(User.objects.create(username="someone", is_staff=is_staff))
    text = client.get("/").text
    assert "/accounts/sign-out/" in text
    assert ("/admin/" in text) == is_staff


def test_explanation_gives_the_prices_of_the_tier_that_applied_and_the_search_fees(client):
    tier = {"when": {"above": 0}, "amounts": {"input": 77 * 10**9}}
    prices = {"source": "listed", "input": 10**10, "output": 10**10, "search": 10**8, "tiers": [tier]}
    card = explanation(client, store(input_tokens=9, prices=prices, raw_usage={"num_search_queries": 3}))
    assert "$7.70" in card and "Search fees</dt><dd>$0.03" in card
