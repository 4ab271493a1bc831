"""Keeps the ledger in step with changes to visitors, the catalog and the controls."""

from functools import partial

from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from chatsite.accounts.models import Visitor
from chatsite.accounts.signals import guest_signed_in
from chatsite.catalog.models import Model, Price, Provider
from chatsite.ledger import pending
from chatsite.ledger.budgets import Amounts, Spender, move_spend
from chatsite.ledger.models import Budget, Charge, ChatSession, Controls, Interruption, Spend
from chatsite.ledger.policy import current_policy, note_change
from chatsite.ledger.stops import request_stop

for _model in (Provider, Model, Price, Budget, Controls):
    post_save.connect(note_change, sender=_model)
    post_delete.connect(note_change, sender=_model)


@receiver(post_save, sender=Price)
def price_waiting_charges_soon(instance: Price, **_: object) -> None:
    transaction.on_commit(partial(pending.models_priced.append, instance.model_id))


@receiver(post_save, sender=Controls)
def stop_all_when_paused(instance: Controls, **_: object) -> None:
    if instance.is_paused:
        request_stop(Charge.objects.all(), Interruption.PAUSED)


@receiver(post_save, sender=Visitor)
def stop_blocked_visitor(instance: Visitor, update_fields: frozenset[str] | None, **_: object) -> None:
    if instance.is_blocked or "is_blocked" in (update_fields or ()):
        # Makes a send that was admitted a moment ago check again, and open pages too.
        note_change()
    if instance.is_blocked:
        request_stop(instance.charges.all(), Interruption.BLOCKED)


@receiver(guest_signed_in)
def move_guests_spend(guest: Visitor, visitor: Visitor, **_: object) -> None:
    current_policy(lock=True)
    ChatSession.objects.filter(visitor=guest).update(visitor=visitor)
    Charge.objects.filter(visitor=guest).update(visitor=visitor, is_rolled_up=False)
    for pretend in (False, True):
        old, new = Spender(guest.pk, "", None, pretend), Spender(visitor.pk, "", None, pretend)
        for spend in Spend.objects.filter(payer=old.payers()[Budget.Scope.VISITOR]):
            total, held = Amounts(spend.likely, spend.counted), Amounts(spend.likely_held, spend.held)
            move_spend(total, held, (old, spend.day), (new, spend.day))
