import json
import subprocess
import sys
from dataclasses import asdict

import pytest

from chatsite.upstream.endpoint import Endpoint, clean_api_key, clean_base_url
from chatsite.upstream.profiles import OVERRIDABLE, PROFILES, profile_for_url, profile_named, with_overrides


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        (' "https://router.xark.io/api/v1/" \r\n', "https://router.xark.io/api/v1"),
        ("\ufeffHTTPS://API.Example.com/V1/chat/completions/", "https://api.example.com/V1"),
        ("<https://api.example.com//v1/responses#top>", "https://api.example.com/v1"),
        ("api.example.com/v1", "https://api.example.com/v1"),
        ("https://api.openai.com", "https://api.openai.com/v1"),
        ("https://api.perplexity.ai/chat/completions", "https://api.perplexity.ai/v1"),
        ("localhost:11434", "http://localhost:11434/v1"),
        ("[::1]:8080/v1/models", "http://[::1]:8080/v1"),
        ("https://me.openai.azure.com/", "https://me.openai.azure.com/openai/v1"),
        (
            "https://me.openai.azure.com/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "https://me.openai.azure.com/openai/deployments/d?api-version=2024-10-21",
        ),
    ],
)
def test_url_works_as_people_paste_it(typed, clean):
    assert clean_base_url(typed) == clean == clean_base_url(clean)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("  ", "empty"),
        ("ftp://example.com", "https://"),
        ("sk-secret", "https://"),
        ("192.168.1.5:8080/v1", "https://"),
        ("https://me:secret@example.com", "password"),
        ("https://example.com/v1?key=secret", "query"),
        ("https://example.com:99999", "port"),
        ("https://[oops", "host"),
        ("https://a..b/v1", "host"),
        ("https:///v1", "host"),
        ("https://example.com/v1 secret", "space"),
    ],
)
def test_bad_url_is_refused_without_being_quoted(typed, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        clean_base_url(typed)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "typed", ["sk-1\n", " 'sk-1' ", "bearer  sk-1", '"Authorization: Bearer sk-1"', "“sk-1”"]
)
def test_key_works_as_people_paste_it(typed):
    assert clean_api_key(typed) == "sk-1"


@pytest.mark.parametrize("typed", ["secret\nmore", "secret more", "secret…", "secret\0", "secret" * 2000])
def test_bad_key_is_refused_without_being_quoted(typed):
    with pytest.raises(ValueError, match="API key") as refusal:
        clean_api_key(typed)
    assert "secret" not in str(refusal.value)


def test_azure_keeps_its_query_and_sends_its_own_header():
    endpoint = Endpoint("https://h/d?api-version=1", "secret", PROFILES["azure"])
    assert endpoint.url("/x", {"id": "a&b"}) == "https://h/d/x?api-version=1&id=a%26b"
    assert endpoint.auth_headers() == {"api-key": "secret"}
    assert "secret" not in repr(endpoint)


def test_anthropic_takes_its_own_header_only_outside_the_compatible_api():
    endpoint = Endpoint("https://h", "secret", PROFILES["anthropic"])
    assert endpoint.auth_headers() == {"Authorization": "Bearer secret"}
    assert endpoint.auth_headers(for_stream=False)["x-api-key"] == "secret"


def test_no_key_sends_no_header():
    assert Endpoint("http://h", "", PROFILES["ollama"]).auth_headers() == {}


@pytest.mark.parametrize(
    ("typed", "name"), [(" llama.cpp ", "llamacpp"), ("Open AI", "openai"), ("x-AI", "xai")]
)
def test_profile_names_are_forgiving(typed, name):
    assert profile_named(typed).name == name


def test_unknown_profile_lists_the_choices():
    with pytest.raises(ValueError, match="xark, genmux"):
        profile_named("nope")


def test_profile_is_chosen_by_the_whole_domain():
    for profile in PROFILES.values():
        if profile.base_url.startswith("https"):
            assert profile_for_url(profile.base_url) is profile
    for url in ("https://notxark.io", "https://xark.io.example.com", "https://example.com/openrouter.ai"):
        assert profile_for_url(url).name == "generic"


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_any_profile_can_be_written_as_overrides(profile):
    fields = json.loads(json.dumps(asdict(profile)))
    rebuilt = with_overrides(PROFILES["generic"], {name: fields[name] for name in OVERRIDABLE})
    assert all(getattr(rebuilt, name) == fields[name] for name in OVERRIDABLE)


@pytest.mark.parametrize(
    "overrides",
    [
        {"colour": 1},
        {"name": "x"},
        {"cap_field": ""},
        {"stream_options": "no"},
        {"hidden_prompt_tokens": -1},
        {"hidden_prompt_tokens": True},
        {"cost_unit": "usd"},
        {"models_path": "/../x"},
        {"lookup": []},
    ],
)
def test_bad_override_names_its_field(overrides):
    with pytest.raises(ValueError, match=next(iter(overrides))):
        with_overrides(PROFILES["generic"], overrides)


def test_price_sources_exist():
    from genai_prices.data import providers

    assert {profile.price_source for profile in PROFILES.values()} - {""} <= {each.id for each in providers}


def test_settings_can_import_profiles_without_an_http_library():
    code = "import sys, chatsite.upstream.endpoint, chatsite.upstream.events; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"httpx", "aiohttp", "django"} & set(loaded)
