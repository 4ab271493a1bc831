"""Chats written straight into the database, for tests and benchmarks that need many."""

from datetime import timedelta
from uuid import uuid4

from django.db import transaction
from django.utils import timezone

from chatsite.accounts.identity import guest_key
from chatsite.accounts.models import Visitor
from chatsite.chat.models import Chat, Turn
from chatsite.ledger.models import Charge, ChatSession

# $0.000198
FIGURES = {"status": "complete", "basis": "reported", "cost": 1_980_000, "counted": 1_980_000}
COUNTS = {"input_tokens": 20, "output_tokens": 70, "has_final_usage": True}


@transaction.atomic
def store_chats(cookie, conversations, *, apart=timedelta(minutes=1), **figures):
    """Each conversation is a list of (prompt, answer). The first is the newest."""
    visitor, now = Visitor.objects.get_or_create(key=guest_key(cookie))[0], timezone.now()
    chats, turns = [], []
    for number, exchanges in enumerate(conversations):
        session, at, leaf = ChatSession(uuid4(), visitor=visitor), now - number * apart, None
        shared = {"session": session, "visitor": visitor, "created_at": at, "day": timezone.localdate(at)}
        for prompt, answer in exchanges:
            charge = Charge(**FIGURES | COUNTS | shared | figures, model_name="stored")
            facts = {"charge": charge, "created_at": at, "status": charge.status, "model_name": "stored"}
            turns.append(Turn(None, uuid4(), session.pk, leaf, prompt=prompt, answer=answer, **facts))
            leaf = turns[-1].key
        title = exchanges[0][0][:60]
        chats.append(Chat(session=session, visitor=visitor, title=title, updated_at=at, leaf=leaf))
    ChatSession.objects.bulk_create(chat.session for chat in chats)
    Chat.objects.bulk_create(chats)
    Charge.objects.bulk_create(turn.charge for turn in turns)
    Turn.objects.bulk_create(turns)
    return chats
