"""/control: the bill and the settings, for tests. No real provider has these."""

from dataclasses import asdict
from typing import Any

from aiohttp import web

from chatsite.gateway.account import CallRecord, CreditAccount
from chatsite.gateway.dialects import decimal_text
from chatsite.gateway.errors import ApiError, invalid
from chatsite.gateway.service import GATEWAY, json_object
from chatsite.gateway.writer import json_response

routes = web.RouteTableDef()


@routes.get("/control/bill")
async def bill(request: web.Request) -> web.Response:
    gateway, start = request.app[GATEWAY], request.query.get("start", "0")
    if not (start.isdecimal() and len(start) < 16):
        raise invalid("start", "must be the number of a call")
    account = gateway.account
    return json_response(
        {
            "balance": _balance(account),
            "total_calls": account.total_calls,
            "running": account.running,
            **_costs(account, account.total_cost),
            "calls": [_line(account, call) for call in account.calls(int(start))],
            "refusals": list(gateway.refusals),
        }
    )


@routes.get("/control/requests")
async def recent_requests(request: web.Request) -> web.Response:
    return json_response(list(request.app[GATEWAY].requests))


@routes.get("/control/settings")
async def show_settings(request: web.Request) -> web.Response:
    gateway = request.app[GATEWAY]
    shown = asdict(gateway.settings) | {"balance": _balance(gateway.account)}
    del shown["api_key"]
    return json_response(shown)


@routes.patch("/control/settings")
async def change_settings(request: web.Request) -> web.StreamResponse:
    gateway = request.app[GATEWAY]
    if gateway.read_only:
        raise ApiError(403, "read_only", "This gateway was started with --read-only.")
    gateway.configure(await json_object(request))
    return await show_settings(request)


def _balance(account: CreditAccount) -> str | None:
    return None if account.balance is None else decimal_text(account.balance)


def _costs(account: CreditAccount, cost: int) -> dict[str, str]:
    return {"cost_usd": decimal_text(cost), "cost": decimal_text(cost, account.dialect.cost_unit)}


def _line(account: CreditAccount, call: CallRecord) -> dict[str, Any]:
    line = {name: getattr(call, name) for name in CallRecord.__slots__ if name != "debited"}
    money = _costs(account, call.cost) | {"debited_usd": decimal_text(call.debited)}
    return line | money | {"running": call.ended_at is None}
