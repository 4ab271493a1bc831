"""Why a visitor's request was turned down."""

from django.utils.translation import gettext as _


class Refusal(Exception):
    """Its text is for the visitor. Nothing was stored, and nothing has gone upstream."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def signed_out() -> Refusal:
    return Refusal("signed_out", _("You are signed out. Sign in to carry on."))


def not_yours() -> Refusal:
    return Refusal("not_your_chat", _("That chat belongs to someone else."))
