from chatsite.console import charts, reading
from chatsite.console.dates import DateRange, preset
from chatsite.console.links import Links
from chatsite.console.reports import ranking, spending
from chatsite.console.reports.attention import attention_items
from chatsite.console.selection import Selection
from chatsite.console.stats import grouped
from chatsite.console.views.base import Context, ReportView
from chatsite.ledger.models import Status

_DEAREST = slice(0, 6)


class DashboardView(ReportView):
    name, title = "dashboard", "Dashboard"

    def report(self, selection: Selection) -> Context:
        previous, endings = selection.days.previous, selection.by("status")
        failed = (
            (kind.cause, each) for kind, each in selection.by_kind.items() if kind.status == Status.FAILED
        )
        return {
            "attention_items": attention_items(selection),
            "previous": previous and selection.but(days=previous).total,
            "today": selection.but(days=preset("today")).total,
            "yesterday": selection.but(days=preset("yesterday")).total,
            "month": spending.this_month(selection),
            "by_model": sorted(selection.by("reported_model").items(), key=lambda pair: -pair[1].amount),
            "by_ending": [(status, endings[status]) for status in Status.values if status in endings],
            "by_cause": sorted(grouped(failed).items(), key=lambda pair: -pair[1].replies),
            **spend_chart(selection, self.links),
            **self._dearest(selection),
        }

    def _dearest(self, selection: Selection) -> Context:
        found: Context = {}
        if self.request.user.has_perm("ledger.view_chatsession"):
            rows = ranking.sessions(selection, "dearest", _DEAREST)
            titles = reading.titles(self.request, [row.id for row in rows])
            found["sessions"] = [(row, titles.get(row.id)) for row in rows]
        if self.request.user.has_perm("accounts.view_visitor"):
            found["visitors"] = ranking.visitors(selection, "dearest", _DEAREST)
        return found


def spend_chart(selection: Selection, links: Links) -> Context:
    timeline = spending.timeline(selection)
    columns = [
        time_column(days, timeline.step, links.to("sessions", days, sort="dearest"))
        for days in timeline.columns
    ]
    chart = charts.stacked(columns, timeline.amounts, selection.currency.write) if timeline.amounts else None
    return {"step": timeline.step, "spend_chart": chart}


def time_column(days: DateRange, step: str, url: str) -> charts.ChartColumn:
    assert days.first
    label = f"{days.first:%b %Y}" if step == "month" else f"{days.first.day} {days.first:%b}"
    return charts.ChartColumn(label, str(days), url)
