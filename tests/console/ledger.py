"""Charges made to order, and what the console says about them."""

import csv
import html
import io
import re
import uuid
from decimal import Decimal

from django.core.management import call_command
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat
from chatsite.console.filters import QueryParams, read_selection
from chatsite.console.rollups import fold
from chatsite.ledger.models import Charge, ChatSession
from chatsite.money import parse_amount as usd

LISTS = ["/admin/ledger/chatsession/", "/admin/ledger/charge/", "/admin/accounts/visitor/"]


def new_visitor(**fields):
    return Visitor.objects.create(key=uuid.uuid4().hex, **fields)


def new_session(visitor=None, title="A chat", **fields):
    session = ChatSession.objects.create(id=uuid.uuid4(), visitor=visitor or new_visitor(), **fields)
    Chat.objects.create(session=session, visitor=session.visitor, title=title)
    return session


def prices(input_price, output_price):
    return {"source": "operator", "input": usd(input_price), "output": usd(output_price)}


def new_charge(session=None, cost="0.01", **fields):
    session = session or new_session()
    usual = {"provider_name": "Acme", "model_name": "big", "status": "complete", "basis": "reported"}
    counts = {"input_tokens": 100, "output_tokens": 200, "has_final_usage": True, "output_cap": 4096}
    return Charge.objects.create(
        session=session,
        visitor=session.visitor,
        day=timezone.localdate(),
        cost=None if cost is None else usd(cost),
        **usual | counts | fields,
    )


def select(**filters):
    fold.catch_up()
    query = QueryParams({name.rstrip("_"): str(value) for name, value in filters.items()})
    selection = read_selection(query, default_range="all", in_titles=True)
    assert not query.problems
    return selection


def export_text(*arguments):
    output = io.StringIO(newline="")
    call_command("export_costs", *arguments, stdout=output)
    return output.getvalue()


def export(*arguments):
    return list(csv.DictReader(io.StringIO(export_text(*arguments), newline="")))


def total(rows, column="cost_usd"):
    return sum(Decimal(row[column] or 0) for row in rows)


def figure(response, name):
    """The exact amount behind one of a page's headline figures."""
    assert response.status_code == 200
    return Decimal(re.search(rf'data-figure="{name}".*?<data value="(.*?)"', response.text, re.DOTALL)[1])


def pages_of(charge):
    keys = (charge.session_id, charge.pk, charge.visitor_id)
    return [f"{page}{key}/change/" for page, key in zip(LISTS, keys, strict=True)]


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())
