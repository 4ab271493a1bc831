"""A page that holds only the Markdown renderer, built and served as the site's own assets are."""

import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from whitenoise import WhiteNoise

from scripts.build_assets import bundle

HERE = Path(__file__).parent
SAMPLE = (HERE / "sample.md").read_text("utf-8")


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def not_found(_environ, start_response):
    start_response("404 Not Found", [])
    return []


def add_strict_policy(headers, _path, _url):
    headers["Content-Security-Policy"] = "default-src 'self'"


@contextmanager
def serve_harness():
    """Yield the page's address."""
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder)
        bundle([HERE / "harness.js", HERE / "harness.css", HERE / "highlight-worker.js"], built)
        site = WhiteNoise(not_found, root=HERE, index_file=True, add_headers_function=add_strict_policy)
        site.add_files(built, "bundle")
        with make_server("127.0.0.1", 0, site, Server, QuietHandler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()
