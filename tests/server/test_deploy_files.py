"""The files in deploy/, checked by their own tools. The proxies' files run in test_proxies.py."""

import os
import shutil
import subprocess
import sys
from ipaddress import ip_network

import yaml

from chatsite import config
from tests.server.wire import fetch
from tests.support.nginx import DEPLOY, Caddy, Nginx, replaced
from tests.support.services import find_program


def test_systemd_accepts_the_unit(tmp_path):
    unit = replaced((DEPLOY / "chatsite.service").read_text(), {"/opt/chatsite/bin/chatsite": sys.executable})
    (path := tmp_path / "chatsite.service").write_text(unit)
    result = subprocess.run([find_program("systemd-analyze"), "verify", path], capture_output=True, text=True)
    assert result.returncode == 0 and path.name not in result.stderr, result.stderr


def test_caddy_accepts_the_caddyfile_as_shipped():
    command = [find_program("caddy"), "adapt", "--config", DEPLOY / "Caddyfile"]
    result = subprocess.run(command, env=os.environ | {"DOMAIN": "chat.example.com"}, capture_output=True)
    assert b'"host":["chat.example.com"]' in result.stdout and b"warn" not in result.stderr


def test_caddy_reloads_as_its_systemd_unit_asks_it_to():
    with Caddy() as caddy:
        path = caddy.folder / "Caddyfile"
        path.write_text(replaced(path.read_text(), {"reverse_proxy": "respond reloaded\nreverse_proxy"}))
        subprocess.run([*caddy.command("reload"), "--force"], cwd=caddy.folder, check=True)
        assert fetch(caddy.url, verify=caddy.tls).text == "reloaded"
        assert not (caddy.folder / "caddy-admin.sock").stat().st_mode & 0o022


def test_nginx_answers_a_renewals_challenge_and_redirects_the_rest():
    with Nginx() as nginx:
        challenge = ".well-known/acme-challenge/token"
        (path := nginx.folder / "html" / challenge).parent.mkdir(parents=True)
        path.write_text("proof")
        assert fetch(f"http://127.0.0.1:{nginx.plain_port}/{challenge}").text == "proof"
        assert fetch(f"http://127.0.0.1:{nginx.plain_port}/").status_code == 301


def test_compose_gives_the_app_valid_settings_and_trusts_only_its_own_network(tmp_path):
    folder = shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    filled = {"POSTGRES_PASSWORD=": "POSTGRES_PASSWORD=p@ss/word"}
    (folder / ".env").write_text(replaced((DEPLOY / "example.env").read_text(), filled))
    command = [find_program("docker-compose"), "config"]
    project = yaml.safe_load(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    app = project["services"]["app"]
    settings = config.parse(app["environment"])
    assert (settings.public_url, settings.access) == ("https://chat.example.com", "guests")
    (network,) = project["networks"]["default"]["ipam"]["config"]
    assert settings.trusted_proxies == (ip_network(network["subnet"]),)
    published = [port for service in project["services"].values() for port in service.get("ports", ())]
    assert len(published) == 1 and "127.0.0.1" in str(published)
