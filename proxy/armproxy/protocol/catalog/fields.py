"""The fields of a resource's body, as a tree."""

from enum import StrEnum
from typing import Any

from propcache.api import cached_property

OWN_FLAGS = ""
"""In the data, a field is its flags, or an object of its members with its flags under this key."""


class Flag(StrEnum):
    READ_ONLY = "r"
    WRITE_ONLY = "w"
    SECRET = "s"
    LIST = "l"
    MAP = "m"


# ARM's contract with every provider: Azure/azure-resource-manager-rpc, resource-api-reference.md.
_ENVELOPE = {"id": Flag.READ_ONLY, "name": Flag.READ_ONLY, "type": Flag.READ_ONLY, "tags": Flag.MAP}
_SET_BY_AZURE = frozenset({"etag", "provisioningstate", "systemdata"})
_INHERITED = frozenset({Flag.READ_ONLY, Flag.WRITE_ONLY, Flag.SECRET})


class Field:
    """The members of a list or map are those of its entries. An unknown field has no flags."""

    def __init__(self, flags: frozenset[str], members: dict[str, Any]) -> None:
        self.flags, self._members = flags, members

    @classmethod
    def of_body(cls, members: dict[str, Any]) -> "Field":
        own = {name: tree for name, tree in members.items() if name.lower() not in _ENVELOPE}
        return cls(frozenset(), own | _ENVELOPE)

    @property
    def is_read_only(self) -> bool:
        return Flag.READ_ONLY in self.flags

    @property
    def is_secret(self) -> bool:
        """Whether a read may hide or mask its value."""
        return Flag.SECRET in self.flags or Flag.WRITE_ONLY in self.flags

    @property
    def is_list(self) -> bool:
        return Flag.LIST in self.flags

    @property
    def is_map(self) -> bool:
        """Whether the user chooses its keys, as for tags."""
        return Flag.MAP in self.flags

    @cached_property
    def members(self) -> dict[str, "Field"]:
        """By their names in lower case."""
        named = ((name, tree) for name, tree in self._members.items() if name != OWN_FLAGS)
        return {name.lower(): self._inner(tree) for name, tree in named}

    def member(self, name: str) -> "Field":
        if self.is_map:
            return self._value
        if name.lower() in _SET_BY_AZURE:
            return self._inner(Flag.READ_ONLY)
        return self.members.get(name.lower()) or self._unknown

    @cached_property
    def entry(self) -> "Field":
        """Of each entry of this list."""
        return Field(self.flags - {Flag.LIST}, self._members)

    @cached_property
    def _unknown(self) -> "Field":
        return self._inner("")

    @cached_property
    def _value(self) -> "Field":
        return Field(self.flags - {Flag.MAP}, self._members)

    def _inner(self, tree: str | dict[str, Any]) -> "Field":
        inherited = self.flags & _INHERITED
        if isinstance(tree, str):
            return Field(inherited.union(tree), {})
        return Field(inherited.union(tree.get(OWN_FLAGS, "")), tree)
