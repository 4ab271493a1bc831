"""The shape of a chat's branches, without their text."""

from collections import defaultdict
from uuid import UUID

from chatsite.chat.context import leading_to
from chatsite.chat.models import Chat


class Tree:
    def __init__(self, chat: Chat) -> None:
        self._leaf = chat.leaf
        self._parents = dict(chat.turns.order_by("pk").values_list("key", "parent"))
        self._children: defaultdict[UUID | None, list[UUID]] = defaultdict(list)
        for key, parent in self._parents.items():
            self._children[parent].append(key)

    def siblings(self, key: UUID) -> list[UUID]:
        """Oldest first, and itself among them."""
        return self._children[self._parents[key]]

    def branch(self, through: UUID | None = None) -> list[UUID]:
        """The branch that is showing, or if `through` is on another, the newest one below that turn."""
        showing = leading_to(self._parents, self._leaf)
        if through not in self._parents or through in showing:
            return showing
        while children := self._children[through]:
            through = children[-1]
        return leading_to(self._parents, through)
