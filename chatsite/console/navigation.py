"""The console's menu: its own pages, then every registered model that the operator may see."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.http import HttpRequest
from django.urls import reverse

_REPORTS = {
    "index": "Dashboard",
    "live": "Live",
    "interruptions": "Interruptions",
    "distribution": "Cost distribution",
    "export": "Export",
}
_SECTIONS = {
    "Ledger": [
        "ledger.chatsession",
        "accounts.visitor",
        "ledger.charge",
        "ledger.discrepancy",
        "ledger.correction",
    ],
    "Spending": ["ledger.budget", "ledger.controls", "catalog.provider", "catalog.model"],
    "People": ["auth.user", "accounts.invitation", "auth.group", "console.reading"],
}


class MenuItem(NamedTuple):
    label: str
    url: str
    is_current: bool


def navigation(request: HttpRequest, apps: list[dict[str, Any]]) -> list[tuple[str, list[MenuItem]]]:
    def item(label: str, url: str) -> MenuItem:
        is_home = url == reverse("admin:index")
        return MenuItem(label, url, request.path == url if is_home else request.path.startswith(url))

    sections: defaultdict[str, list[MenuItem]] = defaultdict(list)
    if request.user.has_perm("ledger.view_charge"):
        sections["Reports"] = [item(label, reverse(f"admin:{name}")) for name, label in _REPORTS.items()]
    models = {each["model"]._meta.label_lower: (app["name"], each) for app in apps for each in app["models"]}
    placed = {label: section for section, labels in _SECTIONS.items() for label in labels if label in models}
    for label in placed | models:
        app_name, model = models[label]
        if model["admin_url"]:
            sections[placed.get(label, app_name)].append(item(model["name"], model["admin_url"]))
    return list(sections.items())
