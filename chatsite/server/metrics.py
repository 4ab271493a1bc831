"""Prometheus metrics. Under `--workers`, whichever worker is asked answers for all of them."""

import asyncio
import contextlib
import os
from collections.abc import Iterator

from django.db import Error
from django.utils import timezone
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from chatsite import money
from chatsite.ledger.models import Charge, Spend
from chatsite.live.hub import hub
from chatsite.metering.signals import charge_ended

_FIRST_TOKEN_BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)
_STOP_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1)


class Metrics:
    content_type = CONTENT_TYPE_PLAIN_0_0_4

    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self._streams = Gauge(
            "chatsite_streams", "Running replies", multiprocess_mode="livesum", registry=own
        )
        self._sockets = Gauge("chatsite_sockets", "Open sockets", multiprocess_mode="livesum", registry=own)
        self._tasks = Gauge("chatsite_tasks", "Event-loop tasks", multiprocess_mode="livesum", registry=own)
        self._replies = Counter("chatsite_replies", "Ended replies", ["status", "cause"], registry=own)
        self._tokens = Counter("chatsite_tokens", "Tokens of ended replies", ["direction"], registry=own)
        self._spend = Counter(
            "chatsite_spend", "Cost of replies as they ended", ["unit", "basis"], registry=own
        )
        self._first_token = Histogram(
            "chatsite_first_token_seconds",
            "Request to first text",
            buckets=_FIRST_TOKEN_BUCKETS,
            registry=own,
        )
        self._stop = Histogram(
            "chatsite_stop_seconds", "Cancel to upstream close", buckets=_STOP_BUCKETS, registry=own
        )
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(_Ledger())
        charge_ended.connect(self._count_reply)

    async def measure(self) -> None:
        self._streams.set(len(hub.replies))
        self._sockets.set(len(hub.tabs))
        self._tasks.set(len(asyncio.all_tasks()))

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def _count_reply(self, charge: Charge, stop_seconds: float | None = None, **_: object) -> None:
        self._replies.labels(charge.status, charge.cause).inc()
        self._tokens.labels("input").inc(charge.input_tokens or 0)
        self._tokens.labels("output").inc(charge.output_tokens or 0)
        if charge.first_token_ms is not None:
            self._first_token.observe(charge.first_token_ms / 1000)
        if stop_seconds is not None:
            self._stop.observe(stop_seconds)
        amount, unit = (
            (charge.cost, "usd") if charge.cost is not None else (charge.provider_cost, charge.provider_unit)
        )
        if amount is not None:
            self._spend.labels(_unit(unit, charge.pretend), charge.basis).inc(amount / money.UNITS_PER_USD)


class _Ledger(Collector):
    """Figures for the whole site, which settlement and other machines change too."""

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauge = GaugeMetricFamily(
            "chatsite_budgeted_today", "What the site's daily budget counts, holds included", labels=["unit"]
        )
        with contextlib.suppress(Error):
            today = Spend.objects.filter(day=timezone.localdate(), payer__in=("site", "pretend:site"))
            counted = dict(today.values_list("payer", "counted"))
            for payer, is_pretend in (("site", False), ("pretend:site", True)):
                gauge.add_metric([_unit("usd", is_pretend)], counted.get(payer, 0) / money.UNITS_PER_USD)
            yield gauge


def _unit(name: str, is_pretend: bool) -> str:
    return f"pretend_{name}" if is_pretend else name
