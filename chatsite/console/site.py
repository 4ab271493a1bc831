"""The admin site, with the dashboard as its front page."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, path
from django.utils import translation

from chatsite.console.links import permission_for
from chatsite.console.navigation import navigation
from chatsite.console.views.analyses import DistributionView, InterruptionsView
from chatsite.console.views.dashboard import DashboardView
from chatsite.console.views.export import DownloadView, ExportView
from chatsite.console.views.live import LiveView

_PAGES = {
    "live": ("live/", LiveView),
    "interruptions": ("interruptions/", InterruptionsView),
    "distribution": ("distribution/", DistributionView),
    "export": ("export/", ExportView),
    "download": ("export/download/", DownloadView),
}


class ConsoleAdminSite(admin.AdminSite):
    site_title = site_header = "chatsite"
    index_title = "Console"
    enable_nav_sidebar = False

    def get_urls(self) -> list[URLResolver | URLPattern]:
        pages = [
            path(route, self.admin_view(page.as_view()), name=name) for name, (route, page) in _PAGES.items()
        ]
        return [*pages, *super().get_urls()]

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        return _in_english(super().admin_view(view, cacheable))

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return _in_english(super().login)(request, extra_context)

    def index(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        if request.user.has_perm(permission_for(DashboardView.name)):
            return DashboardView.as_view()(request)
        return super().index(request, extra_context)

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context = super().each_context(request)
        return context | {"navigation": lambda: navigation(request, context["available_apps"])}


def _in_english(view: Callable[..., Any]) -> Callable[..., Any]:
    """The console is not translated, so Django's own words in it must not be either."""

    @wraps(view)
    def wrapper(request: HttpRequest, *arguments: Any, **named: Any) -> Any:
        translation.activate("en")
        return view(request, *arguments, **named)

    return wrapper
