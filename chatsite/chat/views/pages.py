from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from chatsite.accounts.identity import Caller, for_visitors


@for_visitors
def chat_page(request: HttpRequest, caller: Caller, chat_id: UUID | None = None) -> HttpResponse:
    return render(request, "base.html")
