"""The Interruptions and Cost distribution pages."""

from itertools import pairwise

from django.conf import settings

from chatsite.catalog.rates import PriceSource, Rates
from chatsite.console import charts
from chatsite.console.filters import QueryParams
from chatsite.console.reports import distribution, replay
from chatsite.console.reports.interruptions import InterruptionStats, interruptions
from chatsite.console.reports.shifts import find_shifts
from chatsite.console.rollups.entries import stop_band
from chatsite.console.selection import Selection
from chatsite.console.views.base import Context, ReportView
from chatsite.console.views.dashboard import time_column
from chatsite.ledger.models import Status
from chatsite.money import parse_amount
from chatsite.upstream.events import Usage

_HIGHEST_CAP = 10_000_000


class InterruptionsView(ReportView):
    name, title = "interruptions", "Interruptions"
    option_names = ("cap", "input_price", "output_price")

    def read_options(self, query: QueryParams) -> None:
        self.cap = query.number("cap", _HIGHEST_CAP)
        self.own_prices: list[replay.PriceCandidate] = []
        prices = [query.text(name) for name in ("input_price", "output_price")]
        if all(prices):
            try:
                rates = Rates(PriceSource.OPERATOR, *map(parse_amount, prices))
                self.own_prices = [replay.PriceCandidate("Your prices", rates, "typed below")]
            except ValueError as error:
                query.problems.append(f"The price {error}.")
        elif any(prices):
            query.problems.append("Give both an input and an output price.")

    def report(self, selection: Selection) -> Context:
        overall, by_model = interruptions(selection)
        models = selection.by("reported_model")
        return {
            "overall": overall,
            "by_model": [(model, found, models[model]) for model, found in by_model.items()],
            "complete": selection.by("status")[Status.COMPLETE].replies,
            "chart": _progress_chart(overall) if overall.replies else None,
            "other_models": self._other_models(selection, overall) if selection.currency.is_dollars else [],
            **self._caps(selection, overall),
        }

    def _caps(self, selection: Selection, interrupted: InterruptionStats) -> Context:
        current = settings.CHATSITE.max_output_tokens
        half = max(1, current // 2)
        caps = {current * 3 // 4, half, current // 4, current // 8, current // 16, self.cap or 0} - {0}
        found = replay.lower_caps(selection, sorted(caps, reverse=True))
        return {
            "current_cap": current,
            "own_cap": self.cap,
            "half": next(each for each in found if each.cap == half),
            "caps": [(each, interrupted.worst_case_saved_by(each.cap)) for each in found],
        }

    def _other_models(
        self, selection: Selection, interrupted: InterruptionStats
    ) -> list[tuple[replay.OtherModel, int]]:
        found = replay.other_models(selection, self.own_prices + replay.known_models(selection))
        unread = Usage(output_tokens=interrupted.unread_tokens)
        return [
            (each, each.candidate.rates.cost(unread) - each.candidate.rates.cost(Usage())) for each in found
        ]


class DistributionView(ReportView):
    name, title = "distribution", "Cost distribution"

    def report(self, selection: Selection) -> Context:
        found = distribution.distribution(selection)
        if found is None:
            return {}
        write, shifts = selection.currency.write, find_shifts(selection)
        edges = pairwise(found.edges)
        columns = [
            charts.ChartColumn(write(low), f"{write(low)} to under {write(high)}") for low, high in edges
        ]
        return {
            "distribution": found,
            "shifts": shifts,
            "shifted": {shift.model for shift in shifts},
            "histogram": charts.stacked(columns, found.histogram, "{:,}".format),
            **self._over_time(selection),
        }

    def _over_time(self, selection: Selection) -> Context:
        step, spreads = distribution.over_time(selection)
        columns = [
            time_column(days, step, self.links.to("charges", days, sort="dearest")) for days in spreads
        ]
        values = {
            name: [getattr(spread, name) for spread in spreads.values()] for name in ("p50", "p95", "p99")
        }
        return {
            "step": step,
            "over_time": spreads and charts.lines(columns, values, selection.currency.write),
        }


def _progress_chart(found: InterruptionStats) -> charts.Chart:
    bands = [0]
    while bands[-1] < max(found.stopped):
        bands.append(stop_band(bands[-1] + 1))
    columns = [charts.ChartColumn("0", "Before any text")] + [
        charts.ChartColumn(f"{high:,}", f"After {low + 1:,} to {high:,} tokens")
        for low, high in pairwise(bands)
    ]
    values = {name: [getattr(found, name)[band] for band in bands] for name in ("stopped", "abandoned")}
    return charts.stacked(columns, values, "{:,}".format)
