"""The words that the page's script puts together itself. It fills in each %(name)s."""

from django.utils.translation import gettext as _


def phrases() -> dict[str, str]:
    return {
        # A reply
        "copy": _("Copy"),
        "copied": _("Copied"),
        "copyFailed": _("Could not copy"),
        "image": _("Image"),
        "thinking": _("Thinking…"),
        "thought": _("Thought for %(seconds)s s"),
        "reasoning": _("Reasoning"),
        "tokens": _("%(input)s in · %(output)s out"),
        "pretend": _("%(amount)s pretend"),
        "trimmed": _("Earlier turns left out to fit the model's window: %(count)s."),
        "leftOut": _("This message got no answer, so it is left out of what the model sees."),
        "loweredCap": _("Limited to %(count)s tokens to stay within the budget."),
        "waiting": _("The provider is busy. Asking again in %(seconds)s s."),
        "version": _("Version %(number)s of %(count)s"),
        "lines": _("%(count)s lines"),
        "oneLine": _("1 line"),
        # The composer
        "busy": _("A reply is still running in this chat. Stop it or wait for it to end."),
        "paused": _("The operator has paused all spending. Try again later."),
        "tooLong": _("This text is too long: it has %(length)s characters and the limit is %(limit)s."),
        "fileTooLarge": _("“%(name)s” is too large: a message and its files can have %(limit)s characters."),
        "fileNotText": _("“%(name)s” is binary or not UTF-8. Only text and code files can be attached."),
        "fileEmpty": _("“%(name)s” is empty."),
        "fileUnreadable": _("“%(name)s” could not be read. A folder cannot be attached."),
        "noModel": _("Choose a model"),
        "capHelp": _("In tokens. This model allows up to %(limit)s."),
        "downloading": _("Downloading the local model: %(percent)s"),
        "preparing": _("Preparing the local model…"),
        "preparationFailed": _("The local model could not start: %(reason)s"),
        # The list of chats
        "newChat": _("New chat"),
        "pinned": _("Pinned"),
        "today": _("Today"),
        "yesterday": _("Yesterday"),
        "week": _("Previous 7 days"),
        "month": _("Previous 30 days"),
        "noChats": _("Your chats will appear here."),
        "noMatches": _("No chat matches."),
        "pin": _("Pin"),
        "unpin": _("Unpin"),
        # The connection
        "reconnecting": _("Reconnecting…"),
        "refused": _("Not connected"),
        "unreachable": _("The site could not be reached. Please try again."),
        "gone": _("That chat was deleted. Start a new one."),
        "expired": _("This page has expired. Reload it and try again."),
        "serverError": _("The site could not do that. Please try again in a moment."),
    }
