"""Every URL and frame type, as people who should find nothing that is not theirs."""

import re
from dataclasses import dataclass
from itertools import product
from uuid import UUID

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.urls import URLResolver, get_resolver, resolve
from django.utils.regex_helper import normalize

from chatsite.accounts.models import Invitation, Visitor
from chatsite.catalog.models import Model, Price, Provider
from chatsite.ledger.models import Budget, Controls
from tests.accounts.people import Browser, add_users, public_settings
from tests.conftest import _database
from tests.server.replies import TOKEN
from tests.support.site import Site, provider_settings

API_KEY = "sk-never-to-be-shown"
WORDS = {part: f"private{part}" for part in ("title", "prompt", "answer", "system", "running")}
# Searched for, and so echoed, which the words above must never be.
NEEDLE = "xylophone"
SIGN_OUTS = ("/accounts/sign-out/", "/admin/logout/")
STRANGERS = ["guest", "member", "reviewer"]
# `serve` answers these before Django's URLs.
PROBES = ("/healthz", "/metrics")


@dataclass
class Scene:
    site: Site
    browsers: dict
    chat: str
    turn: str
    secrets: list
    own_chats: dict


@pytest.fixture(scope="module")
def scene(tmp_path_factory, shared_gateway):
    """A guest and an account each own a chat. The guest's is the one that the URLs name.

    Each stranger has a chat too, through which to ask for the guest's turns.
    """
    settings = _database() | public_settings() | provider_settings(shared_gateway)
    settings["CHATSITE_METRICS_TOKEN"] = TOKEN
    with Site(tmp_path_factory.mktemp("walk"), **settings | {"CHATSITE_API_KEY": API_KEY}) as site:
        staff = {"is_staff": True}
        add_users(site, theowner={}, member={}, reviewer=staff, operator=staff | {"is_superuser": True})
        site.shell(
            "User.objects.get(username='reviewer').groups.add(Group.objects.get(name='Cost reviewers'))"
        )
        browsers = {
            name: Browser(site).sign_in(name) for name in ("theowner", "member", "reviewer", "operator")
        }
        browsers |= {"owner": Browser(site), "guest": Browser(site)}
        for name in ("owner", "theowner"):
            with browsers[name].tab() as tab:
                text = f"{WORDS['title']} {NEEDLE}\n{WORDS['prompt']} /say {WORDS['answer']}"
                end = tab.ask(text, system=WORDS["system"])
                tab.ask(f"{WORDS['prompt']} /fault error", end["chat"])
            if name == "owner":
                chat, turn = end["chat"], end["id"]
        own_chats = {"owner": chat, "operator": chat}
        for name in STRANGERS:
            with browsers[name].tab() as tab:
                own_chats[name] = tab.ask("Hello")["chat"]
        secrets = [
            API_KEY,
            TOKEN,
            (site.folder / "data/secret_key").read_text(),
            browsers["owner"].cookies["chatsite_visitor"],
        ]
        for column, table in [("encrypted_key", "catalog_provider"), ("password", "auth_user")]:
            secrets += [row[column] for row in site.sql(f"SELECT {column} FROM {table}")]
        yield Scene(site, browsers, chat, turn, secrets, own_chats)
        assert " ERROR " not in site.log()
        assert found_in(site.log(), [*secrets, *WORDS.values()]) == []


@pytest.fixture
def running(scene, gateway):
    """The owner's tab, with a reply that is part-way through."""
    with scene.browsers["owner"].tab() as tab:
        tab.send(f"/pause 170@1 /say {WORDS['running']} and more", scene.chat)
        tab.until("delta")
        yield tab
    gateway.wait_until_idle()


def found_in(text, wanted):
    return [each for each in wanted if each in text]


def routes(resolver=None, prefix=""):
    """Each route of the site as a %-format and its parameters' names."""
    for entry in (resolver or get_resolver()).url_patterns:
        pattern = prefix + entry.pattern.regex.pattern.removeprefix("^")
        yield from routes(entry, pattern) if isinstance(entry, URLResolver) else normalize(pattern)


def paths(scene):
    """A route with a new parameter fails here until it is given values that name the owner's things."""
    values = {
        "chat_id": [scene.chat],
        "key": [scene.turn],
        "object_id": ["1", scene.chat],
        "id": ["1"],
        "content_type_id": ["1"],
        "app_label": sorted({model._meta.app_label for model in admin.site._registry}),
        "token": ["a-b"],
        "uidb64": ["MQ"],
        "url": ["other/"],
    }
    yield from PROBES
    for route, names in routes():
        for chosen in product(*(values[name] for name in names)):
            yield "/" + route % dict(zip(names, chosen, strict=True))


def through_own_chat(scene, name):
    """The stranger's own chat, with the owner's turn in its path or query."""
    own = [path.replace(scene.chat, scene.own_chats[name]) for path in paths(scene) if path.startswith("/c/")]
    queries = ["", f"?turn={scene.turn}", f"?before={scene.turn}"]
    browser = scene.browsers[name]
    yield from ((path + query, browser.get(path + query)) for path, query in product(own, queries))
    yield from ((f"POST {path}", browser.post(path)) for path in own if scene.turn in path)


def read_everything(scene, name):
    browser = scene.browsers[name]
    responses = {path: browser.get(path) for path in paths(scene)}
    for path in [path for path, response in responses.items() if response.is_success]:
        for query in ("?read", "?rows", "?by=session", f"?chat={scene.chat}"):
            responses[path + query] = browser.get(path + query)
    return responses


def post_everything(scene, name, pages):
    """With each admin action that the page offers."""
    running = scene.site.charges()[-1]["id"]
    form = {
        "post": "yes",
        "block": "1",
        "stop": running,
        "chat": scene.chat,
        "after": scene.turn,
        "pinned": "on",
        "title": "Changed",
        "text": "Hi",
    }
    form["_selected_action"] = [1, scene.chat]
    for path in (path for path in paths(scene) if path not in SIGN_OUTS):
        menu = re.search(r'<select name="action".*?</select>', pages[path].text, re.DOTALL)
        for action in re.findall(r'value="(\w*)"', menu[0]) if menu else [""]:
            yield f"POST {path} {action}", scene.browsers[name].post(path, **form, action=action)


def state(scene, name):
    """All that a stranger must not change. Their own chat is theirs to delete."""
    own = UUID(scene.own_chats[name])
    models = [Budget, Controls, Group, Invitation, Model, Price, Provider, User, Visitor]
    models += [Group.permissions.through, User.groups.through, User.user_permissions.through]
    queries = [f"SELECT * FROM {model._meta.db_table} ORDER BY 1" for model in models]
    queries += [
        f"SELECT * FROM chat_chat WHERE session_id <> '{own.hex}' ORDER BY 1",
        f"SELECT id, prompt FROM chat_turn WHERE chat_id <> '{own.hex}' ORDER BY 1",
        "SELECT id, visitor_id, status, stop_request FROM ledger_charge ORDER BY 1",
    ]
    # The server's own jobs change these.
    volatile = {"revision", "calibration", "prices_due_at", "listing_error", "updated_at"}
    found = [scene.site.sql(query) for query in queries]
    return [[{key: row[key] for key in row.keys() - volatile} for row in rows] for rows in found]


def test_the_walk_reaches_every_view(scene):
    reached = {resolve(path).route for path in paths(scene) if path not in PROBES}
    assert len(reached) == len({route for route, _names in routes()})


@pytest.mark.parametrize("name", STRANGERS)
def test_no_url_shows_or_changes_anothers_things(scene, running, name):
    before = state(scene, name)
    pages = read_everything(scene, name) | dict(through_own_chat(scene, name))
    responses = pages | dict(post_everything(scene, name, pages))
    hidden = [*WORDS.values(), NEEDLE, *scene.secrets, *([] if name == "reviewer" else ["theowner"])]
    leaks = {place: found_in(f"{each.headers}{each.text}", hidden) for place, each in responses.items()}
    assert {place: found for place, found in leaks.items() if found} == {}
    assert [place for place, each in responses.items() if each.status_code >= 500] == []
    assert state(scene, name) == before
    opened = {place.split("?")[0] for place, each in responses.items() if each.is_success}
    assert [place for place in opened if f"/c/{scene.chat}" in place or scene.turn in place] == []
    assert f"/c/{scene.own_chats[name]}/turns/" in opened and "/metrics" not in opened
    in_admin = {place for place in opened if "/admin/" in place and "/admin/login/" not in place}
    assert "/admin/ledger/chatsession/" in in_admin if name == "reviewer" else not in_admin


@pytest.mark.parametrize("name", ["owner", "operator"])
def test_the_same_walk_finds_the_words_for_those_who_may_read_but_never_a_key(scene, name):
    everything = "".join(each.text for each in read_everything(scene, name).values())
    assert found_in(everything, [WORDS["title"], WORDS["prompt"], WORDS["answer"], *scene.secrets]) == [
        WORDS["title"],
        WORDS["prompt"],
        WORDS["answer"],
    ]


def test_search_does_not_tell_which_chats_hold_a_word(scene):
    def finds(name, path, word):
        return scene.chat in scene.browsers[name].get(f"{path}?q={word}").text

    def telling(name):
        lists = ("/" + route for route, names in routes() if not names)
        return [path for path in lists if finds(name, path, NEEDLE) and not finds(name, path, "absent")]

    assert telling("owner") and telling("operator")
    assert [telling(name) for name in STRANGERS] == [[], [], []]


@pytest.mark.parametrize("name", STRANGERS)
def test_no_frame_reaches_anothers_chat(scene, running, gateway, name):
    turn = running.frames[-2]["id"]
    with scene.browsers[name].tab() as tab:
        own = tab.ask("Hello")["chat"]
        tab.frames.clear()
        # A page, which hears about all of its visitor's chats.
        tab.write(type="watch")
        tab.write(type="?")
        kinds = re.split(", | or ", re.search(r"must be (.+)\.", tab.until("error")["message"])[1])
        assert {"send", "stop", "watch"} <= set(kinds)
        for kind in kinds:
            tab.write(type=kind, chat=scene.chat, id=turn, text="Hi")
            frame = tab.until("error", "pong")
            assert frame.get("code") == (None if kind == "ping" else "not_your_chat")
        for field, known, chat in product(
            ["id", "after", "redo", "continue"], [scene.turn, turn], [None, own]
        ):
            assert tab.ask("Hi", chat, **{field: known})["code"] in ("id_in_use", "no_such_turn")
        assert [call["running"] for call in gateway.calls()] == [True, False]

        running.write(type="stop", chat=scene.chat)
        assert running.until("end")["status"] == "stopped"
        tab.write(type="ping")
        tab.until("pong")
    assert {frame["type"] for frame in tab.frames} == {"error", "pong"}
    assert found_in(str(tab.frames), [*WORDS.values(), *scene.secrets]) == []


def test_the_same_posts_change_things_for_their_owner(scene):
    """Last, since they delete the chat that the other tests look for."""
    before = state(scene, "guest")
    done = dict(post_everything(scene, "owner", read_everything(scene, "owner")))
    assert done[f"POST /c/{scene.chat}/rename/ "].json()["title"] == "Changed"
    assert done[f"POST /c/{scene.chat}/delete/ "].json()["deleted"]
    assert state(scene, "guest") != before
