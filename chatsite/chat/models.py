from django.db import models
from django.utils import timezone

from chatsite.accounts.models import Visitor
from chatsite.catalog.models import Model
from chatsite.ledger.models import Charge, ChatSession, Status
from chatsite.upstream.finish_reasons import LONGEST_REASON

TITLE_LENGTH = 100


class Chat(models.Model):
    """The words and choices of a chat session. Deleting it leaves the session's figures."""

    session = models.OneToOneField(ChatSession, models.CASCADE, primary_key=True, related_name="chat")
    visitor = models.ForeignKey(Visitor, models.PROTECT, related_name="chats", db_index=False)
    title = models.CharField(max_length=TITLE_LENGTH)
    is_pinned = models.BooleanField(default=False)
    updated_at = models.DateTimeField(default=timezone.now)
    # The last turn of the branch that is showing.
    leaf = models.UUIDField(null=True)
    model = models.ForeignKey(Model, models.SET_NULL, null=True, related_name="+", db_index=False)
    system_prompt = models.TextField(blank=True)
    max_output_tokens = models.IntegerField(null=True)
    # Retention never deletes a chat made in local mode.
    is_local = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        permissions = [("read_chats", "Can read the titles and messages of chats")]
        indexes = [models.Index(fields=["visitor", "-is_pinned", "-updated_at"], name="chat_sidebar")]

    def __str__(self) -> str:
        return f"Chat {self.pk}"


class Turn(models.Model):
    """A message and one attempt at its reply. Edit, Regenerate, Retry and Continue each add a sibling."""

    class Flag(models.TextChoices):
        REFUSED = "refused"
        FILTERED = "filtered"
        TOOL_CALL = "tool_call"
        UNKNOWN_END = "unknown_end"
        EMPTY = "empty"

    # The id of the `send` frame, which makes a repeated send harmless.
    key = models.UUIDField(unique=True)
    chat = models.ForeignKey(Chat, models.CASCADE, related_name="turns")
    # The key of the turn before it.
    parent = models.UUIDField(null=True)
    # Empty for a turn that this site did not pay for, whose time and parameters may be unknown too.
    charge = models.OneToOneField(Charge, models.PROTECT, null=True, related_name="turn")
    created_at = models.DateTimeField(null=True)
    status = models.CharField(max_length=12, choices=Status, default=Status.COMPLETE)
    model_name = models.CharField(max_length=200, blank=True)
    # What the model was asked with, such as `max_output_tokens`.
    parameters = models.JSONField(null=True)
    prompt = models.TextField()
    answer = models.TextField(blank=True)
    # How many characters of the answer came from the sibling that this turn continues.
    inherited = models.IntegerField(default=0)
    reasoning = models.TextField(blank=True)
    reasoning_ms = models.IntegerField(null=True)
    flag = models.CharField(max_length=12, choices=Flag, blank=True)
    # The provider's word for an ending that is flagged as unknown.
    finish_reason = models.CharField(max_length=LONGEST_REASON, null=True)  # noqa: DJ001
    # The pages that the answer cites, each an `upstream.sources.CitedSource`.
    sources = models.JSONField(null=True)
    # How many of the oldest turns were left out to fit the model's window.
    trimmed = models.IntegerField(default=0)
    # Whether a budget lowered the output cap.
    was_capped = models.BooleanField(default=False)
    # The provider's count of the context with this digest, which tightens the next turn's hold.
    context_digest = models.CharField(max_length=32, blank=True)
    context_tokens = models.IntegerField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Turn {self.key}"

    @property
    def lowered_cap(self) -> int | None:
        return self.parameters["max_output_tokens"] if self.was_capped and self.parameters else None
