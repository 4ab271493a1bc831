"""Opens and closes charges in this process, the way that the chat does."""

import uuid
from decimal import Decimal

from django.db import transaction

from chatsite.accounts.models import Visitor
from chatsite.catalog import keys
from chatsite.catalog.models import Model, Price, Provider
from chatsite.ledger import tokens
from chatsite.ledger.budgets import Spender
from chatsite.ledger.models import Budget, ChatSession, Spend, Status
from chatsite.ledger.policy import current_policy
from chatsite.metering.closing import CallResult, close_charge
from chatsite.metering.holds import PromptSize, open_charge
from chatsite.money import parse_amount
from chatsite.upstream.events import Outcome, Usage


def usage(prompt=100, output=200, cost=None, **more):
    return Usage(prompt, output, cost=None if cost is None else Decimal(cost), **more)


class Books:
    """One provider with one model, at $1 and $2 a million unless told otherwise, and one guest."""

    def __init__(self, profile="xark", price=("1", "2"), base_url="http://127.0.0.1:9/v1", **provider):
        self.provider = Provider.objects.create(
            name=profile, base_url=base_url, profile=profile, encrypted_key=keys.encrypt("sk-1"), **provider
        )
        self.model = Model.objects.create(provider=self.provider, name="scripted")
        self.visitor = self.new_visitor()
        if price:
            self.set_price(*price)

    def new_visitor(self, **fields):
        return Visitor.objects.create(**{"key": uuid.uuid4().hex} | fields)

    def set_price(self, input, output, source="operator"):
        amounts = {"input": parse_amount(input), "output": parse_amount(output)}
        Price.objects.update_or_create(amounts, model=self.model, source=source)

    def set_unit_rate(self, rate):
        self.provider.unit_rate = parse_amount(rate)
        self.provider.save()

    def budget(self, amount, scope="site", **fields):
        return Budget.objects.create(amount=parse_amount(amount), scope=scope, **fields)

    @transaction.atomic
    def open(self, *, prompt=1000, cap=1000, visitor=None, address="home", session=None, worker="test"):
        """`prompt` is the bound on its tokens; the text is a tenth of that."""
        policy, visitor = current_policy(lock=True), visitor or self.visitor
        model = policy.model(self.model.pk)
        session = session or ChatSession.objects.create(pk=uuid.uuid4(), visitor=visitor).pk
        spender = Spender(visitor.pk, address, session, model.pretend)
        text = PromptSize(
            tokens.measure("word " * (prompt // 10)), 1, prompt - model.endpoint.profile.hidden_prompt_tokens
        )
        return open_charge(policy, model, spender, text, cap, worker)

    @transaction.atomic
    def close(self, charge, said=usage(), *, status=Status.COMPLETE, delivered=200, **outcome):  # noqa: B008
        defaults = {"may_be_billed": True, "usage": said, "usage_is_final": status == Status.COMPLETE}
        text = tokens.measure("word " * delivered)
        return close_charge(charge.pk, CallResult(status, "", Outcome(**defaults | outcome), text, delivered))

    def reply(self, said=usage(), **opening):  # noqa: B008
        return self.close(self.open(**opening), said)

    def stopped(self, said=None, **outcome):
        return self.close(self.open(), said, status=Status.STOPPED, delivered=50, **outcome)

    def counted(self, payer="site"):
        return sum(Spend.objects.filter(payer=payer).values_list("counted", flat=True))
