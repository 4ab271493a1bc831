"""Settings as people type and save them, and what the commands say about bad ones."""

import re
import stat
import subprocess
import sys
from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chatsite import config
from chatsite.config import Access, SettingError
from chatsite.money import parse_amount
from tests.support.services import free_port
from tests.support.site import ROOT, Site

PROVIDER = {"CHATSITE_BASE_URL": "https://llm.example.com/v1", "CHATSITE_MODEL": "m"}
PUBLIC = {"CHATSITE_PUBLIC_URL": "https://chat.example.com"}


@pytest.fixture
def load_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        (tmp_path / ".env").write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load()

    return load


def test_only_silence_or_four_hours_end_a_reply_unless_a_deadline_is_set():
    default, chosen = config.parse({}), config.parse({"CHATSITE_STREAM_DEADLINE": "900"})
    assert (default.stream_silence, default.stream_deadline) == (300, 4 * 3600)
    assert (chosen.stream_silence, chosen.stream_deadline) == (900, 900)


@pytest.mark.parametrize(
    ("settings", "access", "cap"),
    [
        ({}, Access.LOCAL, 4096),
        (PUBLIC, Access.ACCOUNTS, 4096),
        (PUBLIC | {"CHATSITE_ACCESS": "Guests"}, Access.GUESTS, 1024),
    ],
)
def test_access_follows_the_public_url(settings, access, cap):
    parsed = config.parse(settings)
    assert (parsed.access, parsed.max_output_tokens, parsed.trusted_proxies) == (access, cap, ())


@pytest.mark.parametrize(
    ("typed", "origin"),
    [
        ("HTTPS://Chat.Example.com/", "https://chat.example.com"),
        (' "https://chat.example.com:443" ', "https://chat.example.com"),
        ("“https://chat.example.com:8443/”", "https://chat.example.com:8443"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
        ("http://localhost:80", "http://localhost"),
        ("http://[::1]:8000", "http://[::1]:8000"),
    ],
)
def test_public_url_is_spelt_as_a_browser_spells_its_origin(typed, origin):
    assert config.parse({"CHATSITE_PUBLIC_URL": typed}).public_url == origin


def test_proxies_take_any_usual_separator():
    parsed = config.parse({"CHATSITE_TRUSTED_PROXIES": "127.0.0.1, 10.1.2.3/8;::1 fd00::/8,"})
    assert parsed.trusted_proxies == tuple(map(ip_network, ["127.0.0.1", "10.0.0.0/8", "::1", "fd00::/8"]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"CHATSITE_PUBLIC_URL": "chat.example.com"}, "CHATSITE_PUBLIC_URL.*must start with https://"),
        ({"CHATSITE_PUBLIC_URL": "http://chat.example.com"}, "needs https://"),
        ({"CHATSITE_PUBLIC_URL": "https://example.com/chat"}, "leave out the path"),
        ({"CHATSITE_PUBLIC_URL": "https://*"}, "one address"),
        ({"CHATSITE_PUBLIC_URL": "https://a.example,b.example"}, "one address"),
        ({"CHATSITE_PUBLIC_URL": "https://example.com:99999"}, "port is not valid"),
        ({"CHATSITE_ACCESS": "guests"}, "needs CHATSITE_PUBLIC_URL"),
        (PUBLIC | {"CHATSITE_ACCESS": "open"}, "not one of accounts, guests"),
        ({"CHATSITE_TRUSTED_PROXIES": "nginx"}, "CHATSITE_TRUSTED_PROXIES: 'nginx'"),
        ({"CHATSITE_TRUSTED_PROXIES": "0.0.0.0/0"}, "trusting every address"),
        ({"CHATSITE_TRUSTED_PROXIES": "0.0.0.0"}, "trusting every address"),
        ({"CHATSITE_METRICS_TOKEN": "Off"}, "not a switch"),
        ({"CHATSITE_METRICS_TOKEN": "$(openssl rand -hex 32)"}, "nothing has expanded"),
        ({"CHATSITE_SECRET_KEY": "${MY_KEY:-changeme}"}, "nothing has expanded"),
        ({"CHATSITE_DATA_DIR": "$HOME/chat"}, "nothing has expanded"),
        (PROVIDER | {"CHATSITE_API_KEY": "$OPENAI_API_KEY"}, "nothing has expanded"),
        ({"CHATSITE_DAILY_BUDGET": "1,50"}, "CHATSITE_DAILY_BUDGET.*comma"),
        ({"CHATSITE_DAILY_BUDGET": "-1"}, "zero or more"),
        ({"CHATSITE_MAX_OUTPUT_TOKENS": "0"}, "whole number from 1"),
        ({"CHATSITE_TIME_ZONE": "Mars/Olympus"}, "not a time zone"),
        ({"CHATSITE_DATA_DIR": "~nobody-of-this-name/data"}, "CHATSITE_DATA_DIR: cannot use"),
        ({"CHATSITE_API_KEY": "sk-1"}, "CHATSITE_API_KEY needs CHATSITE_BASE_URL"),
        ({"CHATSITE_UNIT_RATE": "1"}, "CHATSITE_UNIT_RATE needs CHATSITE_BASE_URL"),
        ({"CHATSITE_BASE_URL": "https://llm.example.com"}, "CHATSITE_MODEL is missing"),
        (PROVIDER | {"CHATSITE_PRICE_INPUT": "1"}, "set both"),
        ({"CHATSITE_PRICE_INPUT": "0.000003"}, r"PRICE_INPUT.*price per token.*Did you mean 3\?.*admin"),
        ({"CHATSITE_PRICE_OUTPUT": "1.5e-5"}, r"PRICE_OUTPUT.*price per token.*Did you mean 15\?"),
        ({"CHATSITE_PRICE_INPUT": "0.003"}, r"per thousand tokens.*Did you mean 3\?"),
        ({"CHATSITE_PRICE_INPUT": "30000"}, "more than any model costs"),
        ({"CHATSITE_UNIT_RATE": "1000"}, r"units per dollar.*Did you mean 0.001\?"),
        ({"DATABASE_URL": "mysql://host/db"}, "must start with postgres://"),
        ({"DATABASE_URL": "postgres://user@host"}, "database's name"),
        ({"DATABASE_URL": "sqlite://"}, "name a file"),
        ({"REDIS_URL": "redis://host:port"}, "REDIS_URL.*port is not valid"),
        ({"CHATSITE_DAILY_BUGDET": "5"}, "not a setting. Did you mean CHATSITE_DAILY_BUDGET"),
        ({"CHATSITE_BUDGET": "5"}, "Did you mean CHATSITE_DAILY_BUDGET"),
        ({"CHATSITE_DATABASE_URL": "postgres://host/db"}, "Did you mean DATABASE_URL"),
        ({"CHATSITE_PORT": "9000"}, "serve --port"),
        ({"CHATSITE_XYZZY": "1"}, "CHATSITE_XYZZY is not a setting"),
    ],
)
def test_bad_setting_is_refused_with_its_cause(settings, message):
    with pytest.raises(SettingError, match=message):
        config.parse(settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"DATABASE_URL": "postgres://user:hunter2/x@host/db"},
        {"REDIS_URL": "http://:hunter2@host"},
        {"CHATSITE_EMAIL_URL": "smtp://user:hunter2#@host"},
        {"CHATSITE_APIKEY": "hunter2"},
        PROVIDER | {"CHATSITE_API_KEY": "hunter2 hunter2"},
    ],
)
def test_refusal_never_quotes_a_secret(settings):
    with pytest.raises(SettingError) as refusal:
        config.parse(settings)
    assert "hunter2" not in str(refusal.value)


def test_variables_that_kubernetes_adds_are_not_misspellings():
    added = {
        "CHATSITE_PORT": "tcp://10.0.0.1:8000",
        "CHATSITE_PORT_8000_TCP_ADDR": "10.0.0.1",
        "CHATSITE_REDIS_SERVICE_HOST": "10.0.0.2",
    }
    assert config.parse(added) == config.parse({})


@given(
    st.sampled_from(sorted(config.VARIABLES.keys() - {"CHATSITE_TIME_ZONE"})),
    st.sampled_from(["", "https://", "postgres://", "sqlite:///", "redis://", "smtp://", "~"]),
    st.text() | st.text("a1:/@[].,?=%#-"),
)
def test_any_value_is_taken_or_refused_by_name(name, start, rest):
    try:
        config.parse(PUBLIC | PROVIDER | {name: start + rest})
    except SettingError as refusal:
        assert name in str(refusal)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffCHATSITE_DAILY_BUDGET=2.50\r\nOTHER_PROGRAM=1\r\n",
        "# Money\n\nexport chatsite_daily_budget = '$2.5'  # a day",
        "OTHER=1\rCHATSITE_DAILY_BUDGET=2.50 USD\r",
    ],
)
def test_env_file_is_read_as_people_save_it(load_file, content):
    assert load_file(content).daily_budget == parse_amount("2.50")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("A=1\n\nCHATSITE_DAILY_BUDGET: 5", "line 3: write it as NAME=value"),
        ("CHATSITE_DAILY_BUDGET", "line 1"),
        ("CHATSITE_MODEL=m CHATSITE_DAILY_BUDGET=5", "CHATSITE_DAILY_BUDGET in its value"),
        ("CHATSITE_MODEL=mCHATSITE_DAILY_BUDGET=5", "CHATSITE_DAILY_BUDGET in its value"),
        ("set CHATSITE_DAILY_BUDGET=5", "line 1"),
        ("$env:CHATSITE_DAILY_BUDGET=5", "line 1"),
        ('CHATSITE_DAILY_BUDGET="5', "line 1"),
        ("CHATSTIE_DAILY_BUDGET=5", "Did you mean CHATSITE_DAILY_BUDGET"),
        ("CHATSITE_DAILY_BUDGET=5\nCHATSITE_DAILY_BUDGET=", "line 2.*undoes its earlier line"),
        ("INPUT_PRICE=3", "Did you mean CHATSITE_PRICE_INPUT"),
        ("UNIT_RATE=0.001", "Did you mean CHATSITE_UNIT_RATE"),
        ("CHASITE_MODEL=m", "Did you mean CHATSITE_MODEL"),
        ("chatsite-daily-budget=5", "Did you mean CHATSITE_DAILY_BUDGET"),
        ('CHATSITE_LOCAL_MODEL="C:\\new\\a.gguf"', "backslash inside double quotes"),
        ("CHATSITE_DAILY_BUDGET=5".encode("utf-16"), "not UTF-8"),
    ],
)
def test_no_line_of_the_env_file_is_skipped_in_silence(load_file, content, message):
    with pytest.raises(SettingError, match=message):
        load_file(content)


@pytest.mark.parametrize(
    "name",
    [
        "DAILY_BUDGET",
        "daily-budget",
        "dailyBudget",
        "BUDGET",
        "DAILY_BUGDET",
        "DAILY_BUDGET_USD",
        "BUDGET_PER_DAY",
        "MONTHLY_BUDGET",
        "DAILY_SPEND_LIMIT",
        "CHAT_DAILY_BUDGET",
        "SITE_DAILY_BUDGET",
        "CHATSTIE_BUDGET",
        "CHAT_SITE_BUDGET",
    ],
)
def test_budget_under_another_name_is_refused_unless_ours_is_set_too(load_file, name):
    message = f"{name} is not a setting. Did you mean CHATSITE_DAILY_BUDGET"
    with pytest.raises(SettingError, match=message):
        load_file(f"CHATSITE_DAILY_BUDGET=\n{name}=2.50")
    # Docker and systemd hand the same file over as the environment.
    with pytest.raises(SettingError, match=message):
        config.parse({name: "2.50"})
    assert load_file(f"{name}=2.50\nCHATSITE_DAILY_BUDGET=1").daily_budget == parse_amount("1")


def test_other_programs_variables_are_left_alone(load_file):
    names = "MODEL API_KEY SECRET_KEY BASE_URL PUBLIC_URL TIME_ZONE PORT MAX_OUTPUT_TOKENS CHATKIT_API_KEY"
    names += " LITELLM_MAX_BUDGET ADS_DAILY_BUDGET BUDGET_ID WIDGET SPEED_LIMIT DAILY_LIMIT COST UNIT_NAME"
    content = "".join(f"{name}=5\n" for name in names.split()) + "BUDGET=marketing"
    assert load_file(content).daily_budget is None


@pytest.mark.parametrize(("price", "rate"), [("0", "0.001"), ("0.005", "0.000002"), ("600", "1.1")])
def test_real_prices_and_unit_rates_are_taken(price, rate):
    given = {"CHATSITE_PRICE_INPUT": price, "CHATSITE_PRICE_OUTPUT": price, "CHATSITE_UNIT_RATE": rate}
    provider = config.parse(PROVIDER | given).provider
    assert (provider.price_input, provider.unit_rate) == (parse_amount(price), parse_amount(rate))


def test_perplexitys_own_address_speaks_responses_by_default():
    def protocol(**more):
        settings = {"CHATSITE_PROFILE": "perplexity", "CHATSITE_MODEL": "m"} | more
        return config.parse(settings).provider.endpoint.protocol

    assert protocol() == protocol(CHATSITE_BASE_URL="https://api.perplexity.ai") == "responses"
    assert protocol(CHATSITE_PROTOCOL="chat") == protocol(**PROVIDER) == "chat"


def test_link_to_a_missing_env_file_is_not_taken_for_no_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").symlink_to("moved.env")
    with pytest.raises(SettingError, match=r"cannot read \.env"):
        config.load()


def test_working_directory_may_be_closed_to_the_user(tmp_path):
    code = """
import os
from chatsite.environment import read_variables
os.chmod(".", 0)
if os.geteuid() == 0:
    os.setuid(65534)
print(read_variables([]) == os.environ)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    tmp_path.chmod(0o700)
    assert result.stdout == "True\n", result.stderr


def test_pasted_value_loses_its_invisible_edges_and_a_key_keeps_its_dollar_signs():
    key = "$(a$b)c$D{e}" * 4
    parsed = config.parse(PROVIDER | {"CHATSITE_MODEL": "m\u200b", "CHATSITE_SECRET_KEY": key})
    assert (parsed.provider.model, parsed.secret_key) == ("m", key)


def test_environment_wins_over_the_file(load_file, monkeypatch):
    monkeypatch.setenv("CHATSITE_MAX_STREAMS", "7")
    assert load_file("chatsite_max_streams=9").max_streams == 7


def test_every_variable_and_command_is_documented():
    manual = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert set(re.findall(r"CHATSITE_\w+|\b(?:DATABASE|REDIS)_URL", manual)) == set(config.VARIABLES)
    commands = [path.stem for path in ROOT.glob("chatsite/*/management/commands/[a-z]*.py")]
    assert [command for command in commands if f"`{command}" not in manual] == []


@pytest.mark.parametrize("command", ["serve", "export_costs", "check", "help"])
def test_every_command_names_a_bad_setting_in_one_line(tmp_path, command):
    result = Site(tmp_path, CHATSITE_DAILY_BUDGET="lots").manage(command, check=False)
    assert result.returncode == 1
    assert re.fullmatch(r"chatsite: CHATSITE_DAILY_BUDGET: 'lots' is not an amount.*\n", result.stderr)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (PUBLIC | {"CHATSITE_SECRET_KEY": "changeme"}, "CHATSITE_SECRET_KEY is too short"),
        ({"CHATSITE_DATA_DIR": sys.executable}, "CHATSITE_DATA_DIR: cannot use"),
        ({"DATABASE_URL": "sqlite:////no/such/folder/db"}, "/no/such/folder/db: unable to open"),
        ({"DATABASE_URL": f"postgres://me:hunter2@127.0.0.1:{free_port()}/db"}, "DATABASE_URL"),
        ({}, "Run `migrate` or `serve` first"),
    ],
    ids=["short key", "data directory", "sqlite", "postgres", "not migrated"],
)
def test_unusable_place_or_key_is_explained_without_a_traceback(tmp_path, settings, message):
    result = Site(tmp_path, **settings).manage("clearsessions", check=False)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr and "hunter2" not in result.stderr


def test_public_url_alone_passes_the_deployment_checks(tmp_path):
    result = Site(tmp_path, **PUBLIC).manage("check", "--deploy", "--fail-level", "WARNING")
    assert "no issues" in result.stdout


def test_files_are_private_even_in_a_folder_that_is_not(tmp_path):
    (data := tmp_path / "data").mkdir(mode=0o755)
    with Site(tmp_path, first_run=True):
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in data.iterdir()}
    assert {"secret_key", "chatsite.sqlite3"} <= modes.keys()
    assert [name for name, mode in modes.items() if mode & 0o077] == []


def test_processes_that_start_together_agree_on_one_key(tmp_path):
    arguments = Site(tmp_path)._command("diffsettings")
    starts = [subprocess.Popen(**arguments, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    keys = {re.search(r"\nSECRET_KEY = '(.+)'", start.communicate()[0])[1] for start in starts}
    assert keys == {(tmp_path / "data/secret_key").read_text()}
