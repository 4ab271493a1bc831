from itertools import chain

from django.http.response import HttpResponseBase

from chatsite.console import reading
from chatsite.console.exports import FORMATS, GROUPINGS, CostExport
from chatsite.console.filters import QueryParams
from chatsite.console.models import Reading
from chatsite.console.selection import Selection
from chatsite.console.views.base import Context, ReportView
from chatsite.downloads import download

# Without it, Excel reads a CSV file in the computer's own legacy encoding.
_BYTE_ORDER_MARK = "\ufeff"


class ExportView(ReportView):
    name, title = "export", "Export"
    allows_every_currency = True

    def report(self, selection: Selection) -> Context:
        return {"groupings": ["charge"] if selection.lookup else GROUPINGS}


class DownloadView(ExportView):
    default_range = "all"
    option_names = ("by", "format")

    def read_options(self, query: QueryParams) -> None:
        self.grouping = query.choice("by", GROUPINGS) or "charge"
        self.file_format = query.choice("format", FORMATS) or "csv"
        if query.text("lookup") and self.grouping != "charge":
            query.problems.append("The lookup filter applies only to an export of charges.")

    def respond(self, selection: Selection, context: Context) -> HttpResponseBase:
        if with_titles := self.grouping == "session" and reading.may_read(self.request):
            reading.log_reading(self.request, Reading.Part.EXPORT)
        text = CostExport(selection, self.grouping, with_titles).text(self.file_format)
        body = map(str.encode, chain([_BYTE_ORDER_MARK] if self.file_format == "csv" else [], text))
        name = "-".join(["chatsite", f"{self.grouping}s", *(str(day) for day in selection.days if day)])
        return download(self.request, body, f"{name}.{self.file_format}", FORMATS[self.file_format])
