from typing import TYPE_CHECKING

from django.contrib import admin
from django.db.models import Count, Q, QuerySet, Sum
from django.http import HttpRequest

from chatsite.ledger.models import ChatSession
from chatsite.ledger.totals import session_totals

if TYPE_CHECKING:
    SessionAdminBase = admin.ModelAdmin[ChatSession]
else:
    SessionAdminBase = admin.ModelAdmin


@admin.register(ChatSession)
class SessionAdmin(SessionAdminBase):
    list_display = ["__str__", "visitor", "cost"]
    readonly_fields = ["id", "visitor", "created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[ChatSession]:
        return ChatSession.objects.annotate(total=Sum("charges__cost"))

    @admin.display(ordering="total")
    def cost(self, session: ChatSession) -> str:
        return str(session_totals([session.pk])[session.pk])
