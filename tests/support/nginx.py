"""The shipped nginx site and Caddyfile, changed only in their ports, host name and certificate."""

import contextlib
import os
import socket
import ssl

import trustme

from tests.support.services import Service, find_program, free_port
from tests.support.site import ROOT

DEPLOY = ROOT / "deploy"


def replaced(text, replacements):
    for old, new in replacements.items():
        assert old in text, f"{old!r} is no longer in the shipped file"
        text = text.replace(old, str(new))
    return text


class Proxy(Service):
    """Serves `url` over TLS, in front of a site that is to listen on `site_port`."""

    def __init__(self, program):
        self.program = find_program(program)
        super().__init__()
        self.site_port = free_port()
        self.url = f"https://localhost:{self.port}"
        authority = trustme.CA()
        self.certificate = self.folder / "certificate.pem"
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(self.certificate)
        self.tls = ssl.create_default_context()
        authority.configure_trust(self.tls)
        self.folder.chmod(0o755)

    def answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


class Nginx(Proxy):
    def __init__(self, idle_seconds=60, reuses_connections=True):
        super().__init__("nginx")
        self.plain_port = free_port()
        changes = {
            "listen 80;": f"listen 127.0.0.1:{self.plain_port};",
            "root /var/www/html": f"root {self.folder / 'html'}",
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "listen [::]": "# listen [::]",
            "127.0.0.1:8000;": f"127.0.0.1:{self.site_port};",
            "/etc/letsencrypt/live/chat.example.com/fullchain.pem": self.certificate,
            "/etc/letsencrypt/live/chat.example.com/privkey.pem": self.certificate,
            "chat.example.com": "localhost",
            "proxy_read_timeout 60s": f"proxy_read_timeout {idle_seconds}s",
        }
        if not reuses_connections:
            # So that a test can choose the worker.
            changes["keepalive 16;"] = ""
        site = replaced((DEPLOY / "nginx.conf").read_text(), changes)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        whole = f"daemon off; pid pid; events {{}} http {{ access_log off; {folders}\n{site} }}"
        (self.folder / "nginx.conf").write_text(whole)

    def command(self):
        return [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]


class Caddy(Proxy):
    def __init__(self):
        super().__init__("caddy")
        changes = {
            "caddy-admin.sock": "caddy-admin.sock\nauto_https off",
            "{$DOMAIN} {": f"localhost:{self.port} {{\nbind 127.0.0.1\ntls certificate.pem certificate.pem",
            "127.0.0.1:8000": f"127.0.0.1:{self.site_port}",
        }
        (self.folder / "Caddyfile").write_text(replaced((DEPLOY / "Caddyfile").read_text(), changes))

    def command(self, action="run"):
        homes = [f"{name}={os.fspath(self.folder)}" for name in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")]
        return ["env", *homes, self.program, action, "--config", "Caddyfile"]
