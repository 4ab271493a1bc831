"""Puts the console's own pages at the admin's usual addresses, and keeps the ledger read-only."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from chatsite.accounts.models import Visitor
from chatsite.console.models import Reading
from chatsite.console.search import visitors_named
from chatsite.console.views import lists, records
from chatsite.console.views.base import ConsoleView
from chatsite.ledger.models import Charge, ChatSession


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class LedgerAdmin(ReadOnlyAdmin):
    list_page: type[ConsoleView]
    record_page: type[ConsoleView]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return self.list_page.as_view()(request)

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> Any:
        return self.record_page.as_view()(request, object_id=object_id)


@admin.register(ChatSession)
class SessionAdmin(LedgerAdmin):
    list_page, record_page = lists.SessionListView, records.SessionDetailView


@admin.register(Charge)
class ChargeAdmin(LedgerAdmin):
    list_page, record_page = lists.ChargeListView, records.ChargeDetailView


@admin.register(Visitor)
class VisitorAdmin(LedgerAdmin):
    list_page, record_page = lists.VisitorListView, records.VisitorDetailView
    # These serve other admins' autocomplete fields.
    search_fields = ["user__username"]
    ordering = ["-pk"]

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Any], search_term: str
    ) -> tuple[QuerySet[Any], bool]:
        words = search_term.strip()
        return (queryset & visitors_named(words) if words else queryset).select_related("user"), False


@admin.register(Reading)
class ReadingAdmin(ReadOnlyAdmin):
    list_display = ["at", "reader", "part", "place"]
    list_filter = ["part"]
    fields = ["at", "reader", "part", "place", "sessions"]
    search_fields = ["reader", "sessions"]
    show_full_result_count = False
