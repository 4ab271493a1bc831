"""What every page does: check the permission, bring the totals up to date, read the filters."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views import View

from chatsite.console import dates
from chatsite.console.filters import QueryParams, read_selection
from chatsite.console.links import PAGES, Links, permission_for, stated, url
from chatsite.console.reading import may_read
from chatsite.console.rollups import fold
from chatsite.console.search import MOST_MATCHES
from chatsite.console.selection import BASES, ENDINGS, Selection
from chatsite.time_zone import zone_label

Context = dict[str, Any]

CATCH_UP_SECONDS = 3
PAGE_SIZE = 50
MOST_PAGES = 40
_CHIPS = ("cause", "lookup")


class ConsoleView(View):
    name: str
    """Of its template, and in `links.PAGES` if it has filters."""
    title: str
    needs_totals = True

    def dispatch(self, request: HttpRequest, *arguments: Any, **named: Any) -> HttpResponseBase:
        if not request.user.has_perm(permission_for(self.name)):
            raise PermissionDenied
        if self.needs_totals and not fold.catch_up(CATCH_UP_SECONDS):
            response = self.show({"waiting": fold.backlog()}, template="catching_up", status=503)
            response["Refresh"] = response["Retry-After"] = "2"
            return response
        return super().dispatch(request, *arguments, **named)

    def show(self, context: Context, *, template: str = "", status: int = 200) -> HttpResponse:
        common = {"title": self.title, "page": self.name, "zone": zone_label()}
        context = admin.site.each_context(self.request) | common | context
        return render(self.request, f"console/{template or self.name}.html", context, status=status)


class ReportView(ConsoleView):
    """A page about a selection."""

    default_range = "30d"
    allows_every_currency = False
    option_names: tuple[str, ...] = ()
    """Its own parameters, beside the filters."""

    def read_options(self, query: QueryParams) -> None:
        pass

    def report(self, selection: Selection) -> Context:
        raise NotImplementedError

    def respond(self, selection: Selection, context: Context) -> HttpResponseBase:
        return self.show(context | self.report(selection))

    def get(self, request: HttpRequest) -> HttpResponseBase:
        names = (*PAGES[self.name][1], *self.option_names)
        query = QueryParams({name: request.GET[name] for name in names if name in request.GET})
        selection = read_selection(
            query,
            default_range=self.default_range,
            in_titles=may_read(request),
            allow_every_currency=self.allows_every_currency,
        )
        self.read_options(query)
        typed = {name: value.strip() for name, value in query.typed.items()}
        self.links = Links(request, _in_force(selection, typed))
        context = self._controls(selection, typed)
        if query.problems:
            return self.show(context | {"problems": query.problems}, template="report", status=400)
        return self.respond(selection, context)

    def _controls(self, selection: Selection, typed: dict[str, str]) -> Context:
        kept = {name: typed[name] for name in self.option_names if name in typed and name != "page"}
        models = selection.but(model="", provider="", ending="", basis="", cause="").kinds.values()
        presets = [
            (label, self.links.to(self.name, None, range=name, **kept), dates.preset(name) == selection.days)
            for name, label in dates.PRESETS.items()
        ]
        chosen = {name: getattr(selection, name) for name in _CHIPS}
        return {
            "selection": selection,
            "currency": selection.currency,
            "links": self.links,
            "filters": PAGES[self.name][1],
            "page_url": url(self.name),
            "typed": typed,
            "presets": presets,
            "chips": [
                (name, value, self.links.to(self.name, None, **{name: ""}))
                for name, value in chosen.items()
                if value
            ],
            "hidden": {name: value for name, value in (chosen | kept).items() if value},
            "models": sorted({kind.model for kind in models} | {selection.model} - {""}),
            "providers": sorted({kind.provider_label for kind in models} | {selection.provider} - {""}),
            "endings": ENDINGS,
            "bases": BASES,
            "allows_every_currency": self.allows_every_currency,
            "other_currencies": [
                (other, stats, self.links.to(self.name, money=other.key))
                for other, stats in selection.other_currencies()
            ],
            "most_matches": MOST_MATCHES,
        }


class ReportListView(ReportView):
    """A report whose rows can be sorted, and come a page at a time."""

    default_range = "all"
    option_names = ("sort", "page")
    orders: tuple[str, ...]
    """The first is the default."""
    rank: Callable[[Selection, str, slice], list[Any]]

    def read_options(self, query: QueryParams) -> None:
        self.order = query.choice("sort", self.orders) or self.orders[0]
        self.number = query.number("page", MOST_PAGES) or 1

    def describe(self, selection: Selection, rows: list[Any]) -> list[Any]:
        return rows

    def report(self, selection: Selection) -> Context:
        start = (self.number - 1) * PAGE_SIZE
        # One more than fits tells whether there is a next page, without counting them all.
        rows = self.rank(selection, self.order, slice(start, start + PAGE_SIZE + 1))
        has_more = len(rows) > PAGE_SIZE
        turn = {each: self.links.to(self.name, sort=self.order, page=self.number + each) for each in (-1, 1)}
        return {
            "rows": self.describe(selection, rows[:PAGE_SIZE]),
            "order": self.order,
            "first_row": start + 1,
            "last_row": start + len(rows[:PAGE_SIZE]),
            "previous_page": self.number > 1 and turn[-1],
            "next_page": has_more and self.number < MOST_PAGES and turn[1],
            "has_more": has_more,
        }


def _in_force(selection: Selection, typed: dict[str, str]) -> Context:
    exact = {name: getattr(selection, name) for name in ("provider", "model", "ending", "basis", *_CHIPS)}
    money = {} if selection.in_every_currency else {"money": selection.currency.key}
    return stated(selection.days) | money | exact | {name: typed.get(name) for name in ("visitor", "q")}
