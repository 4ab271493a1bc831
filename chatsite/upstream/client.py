"""The shared httpx clients, and plain JSON requests through them."""

import asyncio
import contextlib
import functools
import os
import ssl
import urllib.request
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import aiohttp
import httpx
from aiohttp.http_exceptions import HttpProcessingError
from httpx_aiohttp import AiohttpTransport

from .connection import ProviderConnection, new_session
from .endpoint import Endpoint, is_loopback
from .errors import failure_from_body, presentable
from .events import Cause, Failure, UnknownShape, UpstreamError
from .values import parse_exactly

CONNECT_SECONDS = 10
JSON_SECONDS = 20
MAX_JSON_BYTES = 16 * 2**20
NETWORK_ERRORS = (httpx.HTTPError, httpx.InvalidURL, aiohttp.ClientError, HttpProcessingError, OSError)

_ERROR_BODY_SECONDS = 3
_MAX_ERROR_BYTES = 2**16
_HEADERS = {"User-Agent": "chatsite", "Accept-Encoding": "identity"}

# A client for each origin, since the proxy and the need for certificates depend on it.
_clients: dict[asyncio.AbstractEventLoop, dict[tuple[str, bytes], httpx.AsyncClient]] = {}


def client_for(url: httpx.URL) -> httpx.AsyncClient:
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    origin = (url.scheme, url.netloc)
    if origin not in clients:
        clients[origin] = _new_client(url)
    return clients[origin]


async def close_client() -> None:
    """Close the running loop's connections. Call it before the loop ends."""
    for client in _clients.pop(asyncio.get_running_loop(), {}).values():
        await client.aclose()


async def send(
    connection: ProviderConnection, endpoint: Endpoint, url: str, body: bytes | None = None
) -> httpx.Response:
    """POST `body`, or GET if there is none. Returns once the headers have come."""
    headers = _HEADERS | endpoint.auth_headers(for_stream=bool(body)) | {"Accept": "application/json"}
    if body:
        headers |= {"Content-Type": "application/json", "Accept": "text/event-stream, application/json"}
    timeout = {"timeout": {"connect": CONNECT_SECONDS}}
    request = httpx.Request("POST" if body else "GET", url, headers=headers, content=body, extensions=timeout)
    return await connection.send(client_for(request.url), request)


async def read_error_body(response: httpx.Response) -> bytes:
    """As much of it as comes promptly."""
    body = bytearray()
    with contextlib.suppress(*NETWORK_ERRORS):
        async with asyncio.timeout(0 if response.is_redirect else _ERROR_BODY_SECONDS):
            await _read_into(body, response, _MAX_ERROR_BYTES)
    return bytes(body)


def status_failure(response: httpx.Response, body: bytes) -> Failure:
    """Why the status is not a success."""
    if response.is_redirect:
        target = response.headers.get("location", "").partition("?")[0]
        detail = f"HTTP {response.status_code}: redirected to {target}. Check the base URL."
        return Failure(Cause.PROVIDER_ERROR, detail)
    return failure_from_body(body or response.reason_phrase.encode(), response.status_code)


def network_failure(error: Exception, connection: ProviderConnection, endpoint: Endpoint) -> Failure:
    root = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
    # The text of a response error would quote the proxy's URL, password included.
    if isinstance(root, aiohttp.ClientResponseError):
        words = f"{root.status} {root.message}"
    else:
        words = str(root) or type(root).__name__
    if isinstance(root, aiohttp.ClientConnectorCertificateError):
        words = f"its certificate is not trusted ({root.certificate_error})"
    if connection.sent:
        return Failure(Cause.CUT_OFF, f"The connection was lost: {words}")
    return Failure(Cause.UNREACHABLE, f"Could not connect to {endpoint.base_url}: {words}")


async def get_json(endpoint: Endpoint, path: str, params: dict[str, str] | None = None) -> Any:
    """GET a path under the base URL. Fractions come back as Decimal."""
    try:
        body = await _get(endpoint, endpoint.url(path, params))
    except UpstreamError as error:
        raise UpstreamError(presentable(error.failure, endpoint.api_key), error.status) from None
    try:
        return parse_exactly(body)
    except ValueError:
        raise UnknownShape(f"The answer from {path} is not JSON. Check the base URL.") from None


async def _get(endpoint: Endpoint, url: str) -> bytes:
    connection, body = ProviderConnection(), bytearray()
    try:
        async with asyncio.timeout(JSON_SECONDS), connection:
            response = await send(connection, endpoint, url)
            if not response.is_success:
                raise UpstreamError(
                    status_failure(response, await read_error_body(response)), response.status_code
                )
            await _read_into(body, response, MAX_JSON_BYTES)
            connection.may_reuse = len(body) <= MAX_JSON_BYTES
    except TimeoutError:
        raise UpstreamError(Failure(Cause.TIMEOUT, f"No answer within {JSON_SECONDS} s.")) from None
    except NETWORK_ERRORS as error:
        raise UpstreamError(network_failure(error, connection, endpoint)) from None
    if len(body) > MAX_JSON_BYTES:
        raise UpstreamError(Failure(Cause.TOO_LARGE, f"The answer is over {MAX_JSON_BYTES // 2**20} MiB."))
    return bytes(body)


async def _read_into(body: bytearray, response: httpx.Response, limit: int) -> None:
    async for data in response.aiter_raw():
        body += data
        if len(body) > limit:
            return


def _new_client(url: httpx.URL) -> httpx.AsyncClient:
    proxy = _proxy_for(url)
    if url.scheme == "https" or (proxy and proxy.url.scheme == "https"):
        tls = _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    else:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    transport = AiohttpTransport(verify=tls, proxy=proxy, client=new_session(tls))
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(transport=transport, cookies=no_cookies, trust_env=False)


@functools.cache
def _trusting(*_environment: str | None) -> ssl.SSLContext:
    """Loading certificates blocks for tens of milliseconds, so it is done once, and only for https."""
    return httpx.create_ssl_context()


def _proxy_for(url: httpx.URL) -> httpx.Proxy | None:
    if is_loopback(url.host) or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address:
        return None
    address = address.strip() if "://" in address else f"http://{address.strip()}"
    if not address.lower().startswith(("http://", "https://")):
        raise httpx.ProxyError("the proxy in the environment must be an http:// or https:// one")
    return httpx.Proxy(address)
