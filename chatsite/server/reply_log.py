"""One line of JSON for each reply. It holds no message text, key or address."""

import logging

import orjson
from django.utils import timezone

from chatsite.ledger.models import Charge
from chatsite.metering.signals import charge_ended
from chatsite.money import exact_or_none

logger = logging.getLogger("chatsite.replies")


def start() -> None:
    # Its own handler, so that the whole line is JSON.
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    charge_ended.connect(_log_reply)


def _log_reply(charge: Charge, stop_seconds: float | None = None, **_: object) -> None:
    line = {
        "time": timezone.now(),
        "event": "reply",
        "id": charge.pk,
        "chat": charge.session_id,
        "visitor": charge.visitor_id,
        "provider": charge.provider_name,
        "model": charge.model_name,
        "status": charge.status,
        "cause": charge.cause or None,
        "input_tokens": charge.input_tokens,
        "output_tokens": charge.output_tokens,
        "cost_usd": exact_or_none(charge.cost),
        "ceiling_usd": exact_or_none(charge.ceiling),
        "basis": charge.basis,
        "provider_cost": exact_or_none(charge.provider_cost),
        "provider_unit": charge.provider_unit or None,
        "pretend": charge.pretend,
        "first_token_ms": charge.first_token_ms,
        "duration_ms": charge.duration_ms,
        "stop_ms": None if stop_seconds is None else round(stop_seconds * 1000, 2),
    }
    logger.info("%s", orjson.dumps(line).decode())
