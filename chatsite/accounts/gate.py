"""What every socket handshake and HTTP request passes first, bar the health and metrics probes."""

import logging
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from chatsite.accounts.addresses import Address, client_behind, is_among, parse_address
from chatsite.accounts.handshake import foreign_origin, request_of

logger = logging.getLogger(__name__)

Scope = dict[str, Any]
Headers = dict[bytes, str]
Application = Callable[[Any, Any, Any], Awaitable[None]]

_PROXY_HEADERS = (b"forwarded", b"via", b"x-forwarded-", b"x-real-ip", b"cf-connecting-ip", b"true-client-ip")
_GO_PUBLIC = "To serve other people, set CHATSITE_PUBLIC_URL to the address that they will open."


class Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Gate:
    """Refuses what the site's mode does not serve, and passes on the true client address and scheme."""

    def __init__(self, application: Application) -> None:
        self._application = application

    async def __call__(self, scope: Scope, receive: Any, send: Any) -> None:
        try:
            admitted = admit(scope)
        except Refused as refused:
            await refuse(scope, send, refused)
        else:
            await self._application(admitted, receive, send)


def admit(scope: Scope) -> Scope:
    # Daphne takes the root path from a header that any client can send.
    # A peer on a Unix socket (`daphne -u`) has no address, and is on this machine.
    scope = {**scope, "root_path": "", "client": scope["client"] or ("127.0.0.1", 0)}
    try:
        headers, peer = _joined(scope["headers"]), parse_address(scope["client"][0])
    except ValueError:
        raise Refused(400, "The client's address is not valid. Run Daphne without --proxy-headers.") from None
    if settings.CHATSITE.public_url:
        scope |= _as_forwarded(peer, headers)
    else:
        _check_local(peer, headers)
    if scope["type"] == "http":
        _check_host(headers)
    elif reason := foreign_origin(request_of(scope)):
        raise Refused(403, f"The socket is refused because {reason}.")
    return scope


async def refuse(scope: Scope, send: Any, refused: Refused) -> None:
    if scope["type"] == "websocket":
        logger.warning("%s", refused)
        await send({"type": "websocket.close", "reason": str(refused)})
        return
    headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"x-content-type-options", b"nosniff")]
    await send({"type": "http.response.start", "status": refused.status, "headers": headers})
    await send({"type": "http.response.body", "body": f"{refused}\n".encode()})


def _joined(pairs: list[tuple[bytes, bytes]]) -> Headers:
    values: dict[bytes, list[bytes]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append(value)
    return {name: b",".join(each).decode("latin1") for name, each in values.items()}


def _check_local(peer: Address, headers: Headers) -> None:
    if not peer.is_loopback:
        raise Refused(403, f"chatsite is in local mode, and answers only its own machine. {_GO_PUBLIC}")
    if any(name.startswith(_PROXY_HEADERS) for name in headers):
        raise Refused(403, f"chatsite is in local mode, and this request came through a proxy. {_GO_PUBLIC}")


def _check_host(headers: Headers) -> None:
    domain, _port = split_domain_port(headers.get(b"host", ""))
    if domain and validate_host(domain, settings.ALLOWED_HOSTS):
        return
    if public_url := settings.CHATSITE.public_url:
        advice = "Open that address, or have the proxy pass the Host header on."
        raise Refused(400, f"This request's Host is not that of CHATSITE_PUBLIC_URL, {public_url}. {advice}")
    raise Refused(400, f"chatsite is in local mode, and this request's Host is not localhost. {_GO_PUBLIC}")


def _as_forwarded(peer: Address, headers: Headers) -> Scope:
    proxies = settings.CHATSITE.trusted_proxies
    # Unless a trusted proxy says otherwise, TLS ended in front of us: a redirect would only come back here.
    scheme = "https" if settings.SECURE_SSL_REDIRECT else "http"
    if not is_among(peer, proxies):
        if b"x-forwarded-for" in headers and not peer.is_global:
            _warn_once_of_untrusted_proxy()
        return {"scheme": scheme}
    if headers.get(b"x-forwarded-proto", "").partition(",")[0].strip().lower() == "http":
        scheme = "http"
    client = client_behind(peer, headers.get(b"x-forwarded-for", ""), proxies)
    return {"scheme": scheme, "client": (str(client), 0)}


@cache
def _warn_once_of_untrusted_proxy() -> None:
    logger.warning(
        "A proxy that is not in CHATSITE_TRUSTED_PROXIES forwarded a request, so everyone behind it shares "
        "one address's budget and limits. Add its address (127.0.0.1,::1 for one on this machine)."
    )
