"""Lets an operator take into their account the chats made before the site had a public address.

Those belong to cookies of 127.0.0.1, which no browser sends to the new address.
"""

from django.conf import settings
from django.contrib.admin.models import CHANGE, LogEntry
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Count, Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from chatsite.accounts.handover import hand_over
from chatsite.accounts.identity import Caller, for_visitors
from chatsite.accounts.invitations import is_operator
from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat
from chatsite.config import Access


def has_local_chats_to_take(request: HttpRequest) -> bool:
    return _may_take(request) and _left_behind().exists()


@for_visitors
def take_local_chats(request: HttpRequest, caller: Caller) -> HttpResponse:
    if not _may_take(request):
        raise PermissionDenied
    browsers = Visitor.objects.filter(pk__in=_left_behind().values("visitor"))
    chosen = [each for each in browsers if str(each.pk) in request.POST.getlist("browser")]
    if not chosen:
        listed = browsers.annotate(count=Count("chats"), latest=Max("chats__updated_at")).order_by("-latest")
        return render(request, "chat/local_chats.html", {"browsers": listed})
    with transaction.atomic():
        for browser in chosen:
            hand_over(browser, caller.visitor())
        note = "Took this browser's chats from local mode."
        LogEntry.objects.log_actions(request.user.pk, chosen, CHANGE, note)  # type: ignore[arg-type]
    return redirect("new-chat")


def _may_take(request: HttpRequest) -> bool:
    return settings.CHATSITE.access is not Access.LOCAL and is_operator(request)


def _left_behind() -> QuerySet[Chat]:
    return Chat.objects.filter(is_local=True).exclude(visitor__key__startswith="user:")
