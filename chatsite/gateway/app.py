"""The HTTP application: routes, the key check, error envelopes and the model list."""

import socket
import time
from functools import partial
from typing import Any

import uvloop
from aiohttp import HttpVersion11, web
from aiohttp.typedefs import Handler

from chatsite.gateway import controls, generations
from chatsite.gateway.dialects import GENMUX, INPUT_PRICE, OUTPUT_PRICE, decimal_text
from chatsite.gateway.errors import ApiError
from chatsite.gateway.launcher import BACKLOG
from chatsite.gateway.service import GATEWAY, Gateway
from chatsite.gateway.writer import json_response

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "completions": "/v1/completions"}
LARGEST_REQUEST = 8 * 2**20
PRICING = {"prompt": decimal_text(INPUT_PRICE), "completion": decimal_text(OUTPUT_PRICE), "request": "0"}


def serve(gateway: Gateway, listener: socket.socket, prepare_local_model: bool) -> None:
    """Until SIGINT or SIGTERM."""
    web.run_app(
        _application(gateway, prepare_local_model),
        sock=listener,
        backlog=BACKLOG,
        # This is how a handler learns that its client has left.
        handler_cancellation=True,
        shutdown_timeout=0.1,
        access_log=None,
        print=None,
        loop=uvloop.new_event_loop(),
    )


async def _application(gateway: Gateway, prepare_local_model: bool) -> web.Application:
    if prepare_local_model and gateway.local:
        gateway.local.prepare()
    app = web.Application(middlewares=[_without_content_length, _guard], client_max_size=LARGEST_REQUEST)
    app[GATEWAY] = gateway
    app.router.add_get("/v1/models", _list_models)
    for protocol in gateway.dialect.protocols:
        app.router.add_post(PATHS[protocol], partial(gateway.answer, protocol))
    if gateway.dialect is GENMUX:
        app.add_routes(generations.routes)
    app.add_routes(controls.routes)
    return app


@web.middleware
async def _without_content_length(request: web.Request, handler: Handler) -> web.StreamResponse:
    """xark strips it from every response, not only from streams."""
    response = await handler(request)
    if not response.prepared and request.version == HttpVersion11:
        response.enable_chunked_encoding()
    return response


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        _check_caller(request)
        return await handler(request)
    except ApiError as error:
        return _refusal(request, error)
    except web.HTTPError as error:
        message = f"{request.method} {request.path}: {error.text}"
        return _refusal(request, ApiError(error.status, error.reason.lower().replace(" ", "_"), message))


def _check_caller(request: web.Request) -> None:
    # It takes any key, so any web page could otherwise put the model to work.
    if "Origin" in request.headers:
        raise ApiError(403, "browser_request", "The demo gateway does not take requests from web pages.")
    key = request.app[GATEWAY].settings.api_key
    if key and request.path.startswith("/v1/") and request.headers.get("Authorization") != f"Bearer {key}":
        raise ApiError(401, "invalid_api_key", "Incorrect API key provided.")


def _refusal(request: web.Request, error: ApiError) -> web.Response:
    if request.method == "POST":
        request.app[GATEWAY].refusals.append({"at": time.time(), "status": error.status, "code": error.code})
    return json_response(error.body(), error.status, error.headers)


async def _list_models(request: web.Request) -> web.Response:
    gateway = request.app[GATEWAY]
    models: list[dict[str, Any]] = [
        {
            "id": "scripted",
            "name": "Scripted (not a real model)",
            "context_length": gateway.settings.context_length,
            "status": {"state": "ready", "progress": 1.0, "detail": ""},
        }
    ]
    if gateway.local:
        models.append(gateway.local.describe())
    common = {"object": "model", "created": 0, "owned_by": "chatsite"}
    prices = {} if gateway.settings.hide_prices else {"pricing": PRICING}
    return json_response({"object": "list", "data": [model | common | prices for model in models]})
