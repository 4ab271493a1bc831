import html
import re
import uuid
from datetime import timedelta

import pytest
from asgiref.sync import sync_to_async
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, Permission, User
from django.db import connection, connections
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from chatsite.catalog.models import Model, Provider
from chatsite.chat.budget_notices import over_budget
from chatsite.chat.deletion import delete_chats
from chatsite.chat.models import Chat, Turn
from chatsite.console.demo import history
from chatsite.console.models import Reading
from chatsite.ledger.budgets import Obstacle, Spender, standings
from chatsite.ledger.models import Audit, Budget, Charge, Controls, Spend
from chatsite.ledger.totals import session_totals
from chatsite.metering.holds import OverBudget
from tests.console.ledger import (
    LISTS,
    figure,
    new_charge,
    new_session,
    new_visitor,
    pages_of,
    prices,
    usd,
    words,
)

REPORTS = ["/admin/", "/admin/interruptions/", "/admin/distribution/", "/admin/export/", *LISTS]
SECRET = "<b>marmalade</b>"


@pytest.fixture
def secret_chat(db):
    failure = {"status": "failed", "cause": "content_filter", "detail": f"flagged: {SECRET}"}
    charge = new_charge(new_session(title=f"About {SECRET}"), **failure)
    text = {"prompt": f"Why {SECRET}?", "answer": f"{SECRET} is good"}
    Turn.objects.create(key=uuid.uuid4(), chat_id=charge.session_id, charge=charge, **text)
    return charge


def test_every_page_works_on_an_empty_ledger(operator):
    for page in [*REPORTS, "/admin/live/", "/admin/console/reading/"]:
        assert operator.get(page).status_code == 200
    assert "No replies yet" in words(operator.get("/admin/"))


@pytest.mark.parametrize("method", ["HEAD", "OPTIONS"])
def test_every_page_answers_head_and_options(operator, method):
    records = pages_of(new_charge())
    menu = [item.url for _, items in operator.get("/admin/").context["navigation"]() for item in items]
    assert {*REPORTS, "/admin/live/", "/admin/ledger/budget/"} < set(menu)
    for page in [*menu, *records, "/admin/export/download/", "/admin/login/"]:
        assert operator.generic(method, page).status_code in (200, 302), page


def test_every_link_on_the_reports_leads_to_a_page(mixed, operator):
    found = {}
    for page in [*REPORTS, "/admin/?money=credits", *pages_of(Charge.objects.first())]:
        for link in re.findall(r'href="(/admin/[^"]*)"', operator.get(page).text):
            # One of each shape.
            found[re.sub(r"[-0-9a-f]{36}|\d+|(?<=range=)[^&]*", "", link)] = html.unescape(link)
    assert len(found) > 50
    for link in found.values():
        assert operator.get(link).status_code in (200, 302), link


@pytest.mark.parametrize("only", ["", "view_charge", "view_chatsession", "view_visitor"])
def test_nobody_is_offered_a_link_that_they_may_not_follow(reviewer, only):
    if only:
        Group.objects.get().permissions.set(Permission.objects.filter(codename=only))
    provider = Provider.objects.create(name="Acme", base_url="http://127.0.0.1:9/v1")
    Model.objects.create(provider=provider, name="mystery")
    Audit.objects.create(provider=provider, problem="an unknown shape")
    charge = new_charge(detail="An error")
    new_charge(charge.session, None, provider_cost=5, provider_unit="credits")
    Budget.objects.create(scope="visitor", visitor=charge.visitor, amount=usd("1"))
    Controls(pk=1, is_paused=True).save()
    new_charge(charge.session, None, status="streaming")
    pages, seen = ["/admin/"], set()
    for page in pages:
        response = reviewer.get(page)
        assert response.status_code in (200, 302), page
        for link in re.findall(r'href="(/admin/[^"]*)"', "" if response.streaming else response.text):
            if (path := link.partition("?")[0]) not in seen:
                seen.add(path)
                pages.append(html.unescape(link))
    assert len(seen) > 3


def test_one_of_anything_is_in_the_singular(operator):
    one = {"input_tokens": 0, "output_tokens": 1, "delivered_tokens": 1, "prices": prices("1", "2")}
    charge = new_charge(status="stopped", **one)
    for page in [*REPORTS, *pages_of(charge)]:
        text = re.sub(r"<[^>]*>", " ", operator.get(page).text)
        assert not re.findall(r"(?<![\d.,:])1 (?:replies|tokens|stops|charges|attempts)", text), page


@pytest.mark.parametrize(
    ("zone", "label"),
    [("Etc/UTC", "UTC"), ("Etc/GMT+5", "UTC-05:00"), ("America/New_York", "America/New York")],
)
def test_the_time_zone_is_named_as_people_know_it(operator, settings, zone, label):
    settings.TIME_ZONE = zone
    budget = Budget.objects.create(scope="site", amount=usd("1"))
    Spend.objects.create(payer="site", day=timezone.localdate(), counted=usd("1"))
    assert f"at 00:00, {label} time" in words(operator.get("/admin/"))
    for page in [*REPORTS, *pages_of(new_charge()), "/usage/"]:
        text = words(operator.get(page))
        assert label in text and zone not in text, page
    (standing,) = standings([budget], Spender(1, "", None, False), timezone.localdate())
    assert over_budget(OverBudget(standing, Obstacle.SPENT, would_fit_shorter=False)).endswith(
        f", {label} time."
    )


def test_the_number_of_queries_does_not_grow_with_the_ledger(seeded, operator):
    def counts():
        for page in [*REPORTS, *pages_of(Charge.objects.first())]:
            with CaptureQueriesContext(connection) as queries:
                operator.get(page)
            yield len(queries)

    before = list(counts())
    list(history.seed(900, days=100, random_seed=1))
    assert all(now <= then <= 40 for now, then in zip(counts(), before, strict=True)), before


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("from=never", "“never” is not a date"),
        ("from=2026-05-02&to=2026-05-01", "after its end"),
        ("to=9999-12-31", "outside the years"),
        ("range=fortnight", "no range “fortnight”"),
        ("model=<script>", "no model “&lt;script&gt;”"),
        ("money=euro", "no money “euro”"),
        ("model=a%00b", "not text"),
        ("model=" + "x" * 201, "longer than 200"),
    ],
)
def test_a_bad_filter_gets_a_message_and_no_figures(operator, query, message):
    new_charge()
    for page in [*REPORTS, "/admin/export/download/"]:
        response = operator.get(f"{page}?{query}")
        assert response.status_code == 400
        assert message in response.text
        assert "data-figure" not in response.text


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("ledger/chatsession/?page=0", 400),
        ("ledger/chatsession/?page=40", 200),
        ("ledger/chatsession/?sort=title", 400),
        ("ledger/chatsession/?visitor=" + "9" * 30, 400),
        ("ledger/chatsession/?q=%25_%5C'", 200),
        ("ledger/charge/?q=%00", 400),
        ("ledger/charge/?ending=+Complete+&model=BIG&sort=Dearest", 200),
        ("interruptions/?cap=1,000&input_price=$0.10&output_price=.4", 200),
        ("interruptions/?cap=²", 400),
        ("interruptions/?input_price=1", 400),
        ("interruptions/?input_price=1&output_price=-1", 400),
        ("?from=1970-01-01&to=2199-12-31", 200),
        ("distribution/?from=1970-01-01&to=2199-12-31", 200),
        ("?from=&to=&model=", 200),
        ("export/download/?lookup=stuck&by=day", 400),
        ("ledger/chatsession/nonsense/change/", 404),
        ("ledger/charge/" + "9" * 30 + "/change/", 404),
        ("accounts/visitor/x/change/", 404),
    ],
)
def test_odd_addresses_never_break_a_page(operator, address, status):
    new_charge()
    assert operator.get(f"/admin/{address}").status_code == status


def test_pretend_money_is_shown_until_there_is_a_real_charge_and_then_apart(operator):
    new_charge(cost="5", pretend=True)
    assert figure(operator.get("/admin/"), "spend") == 5
    assert "Pretend money" in words(operator.get("/admin/"))
    new_charge(cost=None, provider_cost=usd("300"), provider_unit="credits")
    assert figure(operator.get("/admin/"), "spend") == 300
    new_charge(cost="2")
    dashboard = operator.get("/admin/")
    assert figure(dashboard, "spend") == 2
    assert "Counted apart: 300.00 credits in 1 reply" in words(dashboard)
    assert "Counted apart: $5.00 pretend in 1 reply" in words(dashboard)


def test_a_sessions_total_is_the_chat_pages_even_after_the_chat_is_deleted(operator):
    session = new_session()
    new_charge(session, "0.002")
    new_charge(session, "0.001", status="stopped", basis="estimated")
    new_charge(session, None, basis="unknown")
    new_charge(session, None, status="streaming", basis="unknown")
    expected = str(session_totals([session.pk])[session.pk])
    assert expected == "≈ $0.003 + unknown"
    assert f"A chat {expected} 41" in words(operator.get(LISTS[0]))
    assert f"≈ $0.001of {expected} in all" in words(operator.get(LISTS[0], {"ending": "stopped"}))
    delete_chats(Chat.objects.all())
    assert f"Total{expected}" in words(operator.get(f"{LISTS[0]}{session.pk}/change/"))


def test_search_finds_a_session_by_title_name_id_address_or_generation(operator):
    user = User.objects.create_user("night-shift", "ops@example.com")
    wanted = new_charge(new_session(new_visitor(user=user), "Rye bread"), generation_id="gen-1").session_id
    new_charge()
    for text in [
        "BREAD rye",
        "night",
        "ops@example",
        str(wanted)[:8].upper(),
        f"http://x/c/{wanted}/",
        "gen-1",
    ]:
        assert [row.id for row, *_ in operator.get(LISTS[0], {"q": text}).context["rows"]] == [wanted], text
    assert operator.get(LISTS[1], {"q": "gen-1"}).url == pages_of(Charge.objects.get(session=wanted))[1]


async def test_a_cost_reviewers_export_has_no_titles(transactional_db, async_client):
    await sync_to_async(lambda: new_charge(new_session(title=SECRET)))()
    user = await User.objects.acreate(username="reviewer", is_staff=True)
    await user.groups.aadd(await Group.objects.aget(name="Cost reviewers"))
    await async_client.aforce_login(user)
    response = await async_client.get("/admin/export/download/?by=session")
    body = b"".join([piece async for piece in response.streaming_content])
    # The test client leaves its thread's connection open, which would block dropping the database.
    await sync_to_async(connections.close_all)()
    assert (body.count(b"\n"), b"marmalade" in body) == (2, False)


def test_a_cost_reviewer_sees_figures_and_no_words(secret_chat, reviewer):
    for page in [*REPORTS, "/admin/live/", *pages_of(secret_chat)]:
        assert "marmalade" not in words(reviewer.get(page))
    for page in LISTS[:2]:
        assert not reviewer.get(page, {"q": "marmalade"}).context["rows"]
    for page in pages_of(secret_chat)[:2]:
        assert reviewer.get(f"{page}?read").status_code == 403
    assert not Reading.objects.exists()


def test_words_are_shown_as_text_and_each_reading_is_logged(secret_chat, operator):
    session_page, charge_page, _ = pages_of(secret_chat)
    for page in [*REPORTS, *pages_of(secret_chat), f"{session_page}?read", f"{charge_page}?read"]:
        Reading.objects.all().delete()
        response = operator.get(page)
        assert SECRET not in response.text
        logged = [(each.reader, each.place, each.sessions) for each in Reading.objects.all()]
        assert logged == [("operator", page, str(secret_chat.session_id))] * (SECRET in words(response))
    assert f"Why {SECRET}?" in words(operator.get(f"{session_page}?read"))
    assert "Why <" not in words(operator.get(session_page))
    assert "flagged" not in words(operator.get(charge_page))


def test_staff_with_no_permissions_see_no_figures(client, db):
    charge = new_charge()
    assert client.get("/admin/export/download/").status_code == 302
    client.force_login(User.objects.create_user("staff", is_staff=True))
    assert "$" not in words(client.get("/admin/"))
    for page in [*REPORTS[1:], "/admin/live/?rows", "/admin/export/download/", *pages_of(charge)]:
        assert client.get(page).status_code == 403


def test_nobody_can_add_change_or_delete_the_ledgers_rows(operator):
    charge = new_charge()
    for listing, page in zip(LISTS, pages_of(charge), strict=True):
        assert operator.post(page.replace("change", "delete"), {"post": "yes"}).status_code == 403
        assert operator.post(f"{listing}add/").status_code == 403
        assert operator.post(listing, {"action": "delete_selected"}).status_code == 405
    assert operator.post(pages_of(charge)[1], {"cost": "0"}).status_code == 405
    assert Charge.objects.get().cost == charge.cost


def test_blocking_a_visitor_stops_their_reply_and_is_not_for_reviewers(operator, reviewer):
    charge = new_charge(cost=None, status="streaming")
    page = pages_of(charge)[2]
    assert reviewer.post(page, {"block": ""}).status_code == 403
    assert "is blocked" in words(operator.post(page, {"block": ""}, follow=True))
    assert Charge.objects.get().stop_request == "blocked"
    assert "can chat again" in words(operator.post(page, {"unblock": ""}, follow=True))
    assert [entry.change_message for entry in LogEntry.objects.order_by("pk")] == ["Blocked.", "Unblocked."]


def test_a_visitors_page_shows_what_their_budget_has_left(operator):
    charge = new_charge()
    Budget.objects.create(scope="visitor", visitor=charge.visitor, amount=usd("2"))
    Spend.objects.create(
        payer=f"visitor:{charge.visitor_id}", day=timezone.localdate(), counted=usd("0.9"), likely=usd("0.5")
    )
    assert "$1.50 left" in words(operator.get(pages_of(charge)[2]))
    assert "$2.00 per day" in words(operator.get(LISTS[2]))


def test_live_shows_the_cost_so_far_and_stops_one_reply(operator, reviewer):
    running = {
        "status": "streaming",
        "prices": prices("1", "2"),
        "input_estimate": 1000,
        "delivered_tokens": 500,
    }
    first, second = new_charge(cost=None, **running), new_charge(cost=None, **running)
    assert "2 streaming ≈ $0.004 so far" in words(operator.get("/admin/live/"))
    assert reviewer.post("/admin/live/", {"stop": first.pk}).status_code == 403
    operator.post("/admin/live/", {"stop": second.pk})
    assert [each.stop_request for each in Charge.objects.order_by("pk")] == ["", "operator"]
    assert "already ended" in words(operator.post("/admin/live/", {"stop": new_charge().pk}, follow=True))


def test_what_needs_attention_is_listed_with_the_urgent_first(operator):
    def attention_items():
        return " ".join(item.text for item in operator.get("/admin/").context["attention_items"])

    new_charge(created_at=timezone.now() - timedelta(hours=1))
    assert not attention_items()
    provider = Provider.objects.create(name="Acme", base_url="http://127.0.0.1:9/v1")
    Model.objects.create(provider=provider, name="mystery")
    Audit.objects.create(provider=provider, problem="an unknown shape")
    Budget.objects.create(scope="site", amount=usd("1"))
    Spend.objects.create(payer="site", day=timezone.localdate(), counted=usd("0.85"))
    new_charge(cost=None, status="stopped", provider_cost=5, provider_unit="credits")
    for lookup, attempts in (("gave_up", 3), ("pending", 10), ("pending", 1)):
        new_charge(status="stopped", lookup=lookup, lookup_attempts=attempts)
    new_charge(cost="0", status="failed", cause="out_of_credit")
    assert attention_items().startswith("Acme is out of credit")
    for expected in (
        "known for mystery",
        "(85%)",
        "bills in credits",
        "not settled 2 charges",
        "unknown shape",
    ):
        assert expected in attention_items()
    assert len(operator.get(LISTS[1], {"lookup": "stuck"}).context["rows"]) == 2

    new_charge()
    Controls(pk=1, is_paused=True).save()
    assert attention_items().startswith("All spending is paused")
    assert "out of credit" not in attention_items()


def test_the_console_stays_in_english(operator, client):
    new_charge(pretend=True)
    chinese = {"Accept-Language": "zh-CN"}
    assert "$0.01 pretend" in words(operator.get(LISTS[0], headers=chinese))
    assert "Add budget" in words(operator.get("/admin/ledger/budget/add/", headers=chinese))
    assert "Username" in words(client.get("/admin/login/", headers=chinese))


def test_lists_turn_pages_without_repeating_a_row(seeded, operator):
    seen, page = [], f"{LISTS[0]}?sort=dearest"
    while page:
        context = operator.get(page).context
        seen += [row.id for row, *_ in context["rows"]]
        page = context["next_page"]
    assert sorted(seen) == sorted(Chat.objects.values_list("pk", flat=True))


def test_a_cost_reviewer_cannot_dismiss_a_discrepancy(reviewer):
    audit = Audit.objects.create(
        provider=Provider.objects.create(name="Acme", base_url="http://127.0.0.1:9/v1")
    )
    found = audit.discrepancies.create(generation_id="g", provider_cost=1)
    reviewer.post("/admin/ledger/discrepancy/", {"action": "dismiss", "_selected_action": found.pk})
    assert not audit.discrepancies.get().is_dismissed


def test_a_link_above_a_column_of_totals_reads_as_a_link(operator):
    new_charge()
    links = re.findall(r"</h2><a [^>]*>([^<]*)", operator.get("/admin/").text)
    assert len(links) == 4
    assert all(text.startswith("See ") for text in links)
