"""genmux's record of past calls: /v1/generations."""

import time
from typing import Any

from aiohttp import web

from chatsite.gateway.account import CallRecord
from chatsite.gateway.errors import ApiError, invalid
from chatsite.gateway.framing.base import exact_number
from chatsite.gateway.service import GATEWAY, Gateway
from chatsite.gateway.writer import json_response

routes = web.RouteTableDef()


@routes.get("/v1/generations/{id}")
async def show(request: web.Request) -> web.Response:
    gateway = request.app[GATEWAY]
    call = gateway.account.find(request.match_info["id"])
    if call is None or not (gateway.settings.show_running or _is_settled(gateway, call)):
        raise ApiError(404, "generation_not_found", "No settled generation has this id.")
    return json_response(_record(gateway, call))


@routes.get("/v1/generations")
async def index(request: web.Request) -> web.Response:
    gateway = request.app[GATEWAY]
    limit = min(_limit(request), gateway.settings.page_size)
    wanted = request.query.get("capability", "text.chat") == "text.chat"
    calls = gateway.account.calls(_start(request), limit + 1) if wanted else []
    page = [_record(gateway, call) for call in calls[:limit]]
    last_id = page[-1]["id"] if page else None
    return json_response({"object": "list", "data": page, "has_more": len(calls) > limit, "last_id": last_id})


def _limit(request: web.Request) -> int:
    text = request.query.get("limit", "1000")
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise invalid("limit", "must be a positive integer")
    return int(text)


def _start(request: web.Request) -> int:
    if "after" not in request.query:
        return 0
    call = request.app[GATEWAY].account.find(request.query["after"])
    if call is None:
        raise invalid("after", "is not the id of a generation")
    return call.number + 1


def _is_settled(gateway: Gateway, call: CallRecord) -> bool:
    return call.ended_at is not None and time.time() >= call.ended_at + gateway.settings.settle_delay


def _record(gateway: Gateway, call: CallRecord) -> dict[str, Any]:
    return {
        "id": call.id,
        "status": "settled" if _is_settled(gateway, call) else "running",
        "model": call.model,
        "created": int(call.started_at),
        "usage": call.token_counts(),
        "cost": exact_number(call.cost, gateway.dialect.cost_unit),
    }
