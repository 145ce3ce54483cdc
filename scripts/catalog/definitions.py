"""What every source is read into."""

from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(eq=False)
class Shape:
    """A JSON object. Shapes can refer to each other in circles."""

    members: list["Member"] = field(default_factory=list)
    """A name stands more than once where the object has several variants."""
    body_of: set[str] = field(default_factory=set)
    """The resource types whose `properties` have this shape, in lower case."""

    def member(self, name: str) -> "Member | None":
        return next((member for member in self.members if member.name == name), None)

    @property
    def properties(self) -> "Shape":
        member = self.member("properties")
        return member.shape if member and member.shape else Shape()


class Member(NamedTuple):
    name: str
    flags: str
    """The letters of `armproxy.protocol.catalog.fields.Flag`."""
    shape: Shape | None = None
    """Its own, or that of its entries if it is a list or a map."""


class Body(NamedTuple):
    """What one API version of a type looks like."""

    type: str
    version: str
    shape: Shape
    statuses: tuple[int, ...] = ()
    """Those that the client accepts for a PUT."""


class Post(NamedTuple):
    type: str
    action: str
    operation: str
    """The name that the source gives it, such as `list_keys`."""
    summary: str = ""
    """For a reviewer. It never enters the catalog."""
