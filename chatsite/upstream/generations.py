"""Asks a provider afterwards what a call cost."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from .client import get_json
from .endpoint import Endpoint
from .events import UnknownShape, UpstreamError, Usage
from .profiles import Profile
from .usage import read_account, usage_block
from .values import Json, as_amount, as_name, as_object, as_objects, dig

_UNSETTLED = ("running", "pending", "queued", "processing", "in_progress", "streaming", "created", "settling")
_ENVELOPES = ("data", "generation", "result")
_LISTS = ("data", "generations", "items", "results", "list", "data.items", "data.list", "data.generations")
_CURSORS = {"next_cursor": "cursor", "next_page_token": "page_token", "next_page": "page"}
_MOST_PAGES = 10_000
_FIRST_MILLISECOND_STAMP = 10**11


@dataclass(frozen=True, slots=True)
class Generation:
    id: str
    usage: Usage | None
    """None while the provider has not settled it."""
    created: datetime | None
    model: str = ""


async def look_up(endpoint: Endpoint, generation_id: str) -> Usage | None:
    """The settled usage, whose `cost` is never None. None if the record is not there or not settled yet."""
    profile = endpoint.profile
    try:
        if profile.lookup == "openrouter":
            answer = await get_json(endpoint, "/generation", {"id": generation_id})
            return _settled_usage(_from_openrouter(_unwrapped(answer)), profile)
        if profile.lookup == "genmux" and generation_id.strip("."):
            answer = await get_json(endpoint, "/generations/" + quote(generation_id, safe=""))
            return _settled_usage(_unwrapped(answer), profile)
    except UpstreamError as error:
        if error.status != 404:
            raise
    return None


async def list_generations(endpoint: Endpoint) -> AsyncIterator[Generation]:
    """Every chat call on a genmux account, each once.

    A record whose cost is not understood is yielded without usage, and reported after the last one.
    """
    misfit = None
    async for record in _walk(endpoint):
        try:
            usage = _settled_usage(record, endpoint.profile)
        except UnknownShape as error:
            usage, misfit = None, error
        created = _moment(record.get("created") or record.get("created_at"))
        yield Generation(_id_of(record), usage, created, as_name(record.get("model")))
    if misfit:
        raise misfit


async def _walk(endpoint: Endpoint) -> AsyncIterator[Json]:
    seen: set[str] = set()
    paging: dict[str, str] = {}
    for _ in range(_MOST_PAGES):
        page = await get_json(endpoint, "/generations", {"capability": "text.chat", **paging})
        records = {_id_of(record): record for record in _records(page)}
        new_ids = [each for each in records if each not in seen]
        seen.update(new_ids)
        for generation_id in new_ids:
            yield records[generation_id]
        if not records or not (paging := _next_page(as_object(page), list(records)[-1], len(seen))):
            return
        if not new_ids:
            break
    raise UnknownShape("The list of generations has more pages, but its paging is not understood.")


def _unwrapped(answer: Any) -> Json:
    record = as_object(answer)
    if "usage" in record or "cost" in record:
        return record
    return next((inner for key in _ENVELOPES if (inner := as_object(record.get(key)))), record)


def _from_openrouter(record: Json) -> Json:
    names = {
        "native_tokens_prompt": "prompt_tokens",
        "native_tokens_completion": "completion_tokens",
        "native_tokens_reasoning": "reasoning_tokens",
        "native_tokens_cached": "cached_tokens",
        "total_cost": "cost",
        "is_byok": "is_byok",
        "upstream_inference_cost": "upstream_inference_cost",
        "cancelled": "cancelled",
    }
    return {ours: record[theirs] for theirs, ours in names.items() if theirs in record}


def _settled_usage(record: Json, profile: Profile) -> Usage | None:
    if (
        as_name(record.get("status") or record.get("state")).lower() in _UNSETTLED
        or record.get("settled") is False
    ):
        return None
    block = usage_block(record) if record.get("usage") else record
    # The record's own cost is the settled one; its usage may still hold the stream's estimate.
    if record.get("cost") is not None:
        block = block | usage_block({**record, "usage": None})
    usage = read_account(block, profile)
    if usage.cost is not None:
        # genmux labels every streamed call's cost an estimate, but this is the figure that it bills.
        return replace(usage, cost_is_estimate=False)
    if "cost" in record and record["cost"] is None:
        return None
    raise UnknownShape("A generation's record has no cost that is understood.")


def _records(page: Any) -> list[Json]:
    for rows in (page, *(dig(page, path) for path in _LISTS)):
        if type(rows) is list and len(records := as_objects(rows)) == len(rows):
            return records
    raise UnknownShape("The list of generations is in a shape that is not understood.")


def _id_of(record: Json) -> str:
    if generation_id := as_name(record.get("id") or record.get("generation_id") or record.get("task_id")):
        return generation_id
    raise UnknownShape("A record in the list of generations has no id.")


def _moment(value: Any) -> datetime | None:
    try:
        if (stamp := as_amount(value)) is not None:
            return datetime.fromtimestamp(
                float(stamp / 1000 if stamp > _FIRST_MILLISECOND_STAMP else stamp), UTC
            )
        moment = datetime.fromisoformat(as_name(value))
    except (ValueError, OverflowError, OSError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _next_page(page: Json, last_id: str, records_seen: int) -> dict[str, str]:
    """The query for the page after this one, or nothing at the end."""
    hints = (
        page | as_object(page.get("data")) | as_object(page.get("meta")) | as_object(page.get("pagination"))
    )
    if hints.get("has_more") is False:
        return {}
    for field, parameter in _CURSORS.items():
        if cursor := hints.get(field):
            return {parameter: str(cursor)}
    has_more = (
        hints.get("has_more") or hints.get("next") or records_seen < (as_amount(hints.get("total")) or 0)
    )
    if not has_more:
        return {}
    if type(hints.get("page")) is int:
        return {"page": str(hints["page"] + 1)}
    if "offset" in hints:
        return {"offset": str(records_seen)}
    return {"after": as_name(hints.get("last_id")) or last_id}
