"""Each way to install the project ends in a site that does the main job. They need a package index."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.replies import start_endless
from tests.server.wire import fetch
from tests.support.nginx import DEPLOY, replaced
from tests.support.site import ROOT, Site, clean_environment, provider_settings

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

UV = ROOT / "scripts" / "uv"


class InstalledSite(Site):
    constants = {}

    def __init__(self, folder, program, **settings):
        super().__init__(folder, first_run=True, **settings)
        self.program = program

    def _command(self, _serve, *arguments):
        return super()._command() | {"args": [*self.program, *map(str, arguments)]}


def run(*command, **options):
    options.setdefault("env", outside_environment())
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def outside_environment():
    ours = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
    return {name: value for name, value in clean_environment().items() if name not in ours}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as git would hold it, so with nothing built."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", f"--git-dir={folder}", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init", "--bare")
    run(*git, f"--work-tree={ROOT}", "add", "--all")
    run(*git, f"--work-tree={ROOT}", "commit", "--no-gpg-sign", "--message", "Copy")
    return folder


@pytest.fixture
def clone(repository, tmp_path):
    run("git", "clone", repository, tmp_path / "clone")
    return tmp_path / "clone"


def assert_does_the_main_job(site):
    page = fetch(site.url).raise_for_status().text
    assets = re.findall(r'(?:src|href)="(/static/[^"]+)"', page)
    assert any(path.endswith(".js") for path in assets)
    for path in [*assets, "/admin/login/", "/static/admin/css/base.css"]:
        assert fetch(site.url + path, follow_redirects=True).status_code == 200, path
    with site.connect() as tab:
        assert tab.ask("Hello")["cost"]["basis"] == "reported"
        tab.write(type="stop", chat=start_endless(tab))
        assert tab.until("end")["status"] == "stopped"
    assert [charge["status"] for charge in site.charges()] == ["complete", "stopped"]
    assert "Traceback" not in site.log() and "Warning" not in site.log()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_outside_the_checkout_serves(tmp_path, clone, source):
    package = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--out-dir", tmp_path, cwd=clone)
        (package,) = tmp_path.glob("*.whl")
    run(UV, "venv", "--python", sys.executable, tmp_path / "venv", cwd=tmp_path)
    run(UV, "pip", "install", "--python", tmp_path / "venv", package, cwd=tmp_path)
    shutil.rmtree(clone)
    with InstalledSite(tmp_path / "site", [tmp_path / "venv/bin/chatsite", "serve"]) as site:
        assert_does_the_main_job(site)


def test_the_start_script_serves_from_a_fresh_clone_with_no_uv(tmp_path, clone):
    (programs := tmp_path / "bin").mkdir()
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    others = [folder for folder in os.get_exec_path() if not shutil.which("uv", path=folder)]
    path = os.pathsep.join([str(programs), *others])
    # Setting up can take longer than a site is given to start.
    run(clone / "scripts/start", "--help", env=outside_environment() | {"PATH": path}, cwd=tmp_path)
    with InstalledSite(tmp_path / "site", [clone / "scripts/start"], PATH=path, VIRTUAL_ENV=None) as site:
        assert_does_the_main_job(site)
    assert run("git", "status", "--short", cwd=clone).stdout == ""


def test_the_images_install_start_and_health_steps_work(tmp_path, clone, gateway):
    def step(pattern):
        return re.search(pattern, (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[1]

    allowed = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    run("git", "sparse-checkout", "set", "--no-cone", *(f"/{name}" for name in allowed), cwd=clone)
    shutil.rmtree(clone / ".git")
    prefix = tmp_path / "opt"
    install = {"/opt/chatsite": prefix, " uv ": f" UV_PYTHON={sys.executable} {shlex.quote(str(UV))} "}
    run("sh", "-c", replaced(step(r"^RUN (.* uv sync .*)"), install), cwd=clone)
    shutil.rmtree(clone)

    program, *arguments = json.loads(step(r"^CMD (.*)"))
    site = InstalledSite(
        tmp_path / "site", [prefix / "bin" / program, *arguments], **provider_settings(gateway)
    )
    site.options += ["--host", "127.0.0.1"]
    site.settings |= {"CHATSITE_PUBLIC_URL": site.url, "CHATSITE_ACCESS": "guests"}
    python, *check = json.loads(replaced(step(r"^HEALTHCHECK .* CMD (.*)"), {"8000": site.port}))
    with site:
        run(prefix / "bin" / python, *check)
        assert_does_the_main_job(site)
    assert subprocess.run([prefix / "bin" / python, *check], capture_output=True).returncode
