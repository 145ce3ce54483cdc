"""What `--protect` names: resource IDs with `*`, and Graph objects.

A pattern that can match nothing would be false comfort, so it is rejected when it is parsed.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

from armproxy import GraphPath, ResourceId, ResourceIdError, effects, split_path
from armproxy_rules.tables import GUID, parsed_id

Steps = Sequence[str | None]
"""The segments of a path in lower case. None is one that is not known."""
IsNear = Callable[[Steps], bool]
"""Whether a pattern could name this, something above it or something below it."""

_MAX_LENGTH = 2000
_HOST = re.compile(r"https://[^/]*|graph:", re.IGNORECASE)
_ARM_ROOTS = ("subscriptions", "providers")
_GRAPH_ROOTS = re.compile(
    "applications|serviceprincipals|groups|users|devices|domains|directory(objects|roles)?"
    "|administrativeunits|identity(governance)?|policies|rolemanagement|oauth2permissiongrants"
)
_KEYED_BY_ID = ("applications", "serviceprincipals", "groups", "users")
_UNEXPANDED = re.compile(
    r"[{}<>]|\$(?!(?:web|root|logs|default)\b)|[,; ]\s*(?:/|\*/)", re.IGNORECASE
)
# Terraform joins two IDs with one of the first two. None can stand in the path of a call.
_NOT_IN_A_PATH = re.compile(r"[|;?#]")
_AZURE_HOST = re.compile(r"graph:|https://(management|(dod-|microsoft)?graph)\.", re.IGNORECASE)
_EXAMPLES = "such as /subscriptions/*/resourceGroups/prod or /applications/OBJECT_ID"


def steps_of(path: str) -> list[str]:
    """Azure is not known to mind a space or a dot at the end of a name, so neither counts."""
    steps = [step.strip().rstrip(".") for step in "/".join(split_path(path)).lower().split("/")]
    is_alias = steps[:3] == ["providers", "microsoft.subscription", "subscriptions"]
    return list(filter(None, steps[2:] if is_alias else steps))


def graph_steps(path: GraphPath) -> list[str]:
    """An alternate key is one step, such as `appid=…`."""
    key = path.key if path.key_name == "id" else f"{path.key_name}={path.key}"
    steps = [path.collection, *filter(None, [key]), *path.rest]
    return steps[1:] if steps[:2] == ["directory", "administrativeunits"] else steps


@dataclass(frozen=True)
class Pattern:
    text: str
    globs: tuple[str, ...]
    collection: str | None = None
    """Graph's, and None for ARM."""

    @property
    def is_graph(self) -> bool:
        return self.collection is not None

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        """Raises ValueError, since a pattern that can match nothing would be false comfort."""
        text = text.strip()
        host = _HOST.match(text)
        path = text[host.end() :] if host else text
        steps = steps_of(path) if len(text) <= _MAX_LENGTH and text.isprintable() else []
        if not steps or "" in path.strip("/").split("/")[1:]:
            raise ValueError(f"{text[:200]!r} is empty or has an empty part. Is a variable unset?")
        if _UNEXPANDED.search(path):
            raise ValueError(f"{text!r} holds a variable, a placeholder or several patterns")
        if found := _NOT_IN_A_PATH.search(path):
            raise ValueError(
                f"{text!r} holds {found[0]!r}, and so is not the ID that Azure uses. Terraform "
                "joins two IDs in this way. Give the resource's own, as `az resource show` has it"
            )
        if host and not _AZURE_HOST.match(text):
            raise ValueError(f"{text!r} is on a host that the proxy does not see into")
        if len(steps) == 1 and GUID.fullmatch(steps[0]):
            steps = ["directoryobjects", *steps]
        if steps[0] in _ARM_ROOTS or steps[0].startswith("*"):
            return cls(text, _globs(_checked_id(text, steps)))
        has_version = steps[0] in ("v1.0", "beta")
        graph = GraphPath.parse("/".join(steps if has_version else ["v1.0", *steps]))
        if not (graph and (has_version or _GRAPH_ROOTS.fullmatch(graph.collection))):
            raise ValueError(f"{text!r} is neither a resource ID nor a Graph object, {_EXAMPLES}")
        globs = graph_steps(graph)
        # An object's ID is the same in every collection.
        is_one_object = len(globs) > 1 and GUID.fullmatch(globs[1])
        has_key = is_one_object or len(globs) == 1 or re.search("[*=@]", globs[1])
        if globs[0] in _KEYED_BY_ID and not has_key:
            raise ValueError(f"{text!r} has a name, and Graph knows an object only by its ID")
        return cls(text, _globs(["*", *globs[1:]] if is_one_object else globs), globs[0])

    def other_forms(self) -> list["Pattern"]:
        """The same thing under its other addresses."""
        # An ID that stands alone can be a subscription's too.
        if GUID.fullmatch(self.text.lower()):
            return [Pattern(self.text, ("subscriptions", self.text.lower()))]
        # From its last provider on, it reads as an ID at the tenant.
        _, found, own = "/".join(self.globs).rpartition("providers/")
        resource = parsed_id(f"/providers/{own}") if found and "*" not in own else None
        has_others = resource and resource.name and effects.other_addresses(resource)
        return [Pattern(self.text, ("providers", *own.split("/")))] if has_others else []

    def covers(self, steps: Steps) -> bool:
        """Whether it names this, or something above this."""
        return any(len(self.globs) in places for places, _ in self._walk(steps))

    def could_be_below(self, steps: Steps) -> bool:
        """Whether it could name something that goes when this is deleted."""
        *_, (places, spanning) = self._walk(steps)
        if places:
            return True
        rests = [self.globs[at:] for at in spanning]
        if "providers" not in steps:
            above_groups = {"subscriptions", "resourcegroups"}
            return any(len(steps) < 4 or above_groups.isdisjoint(rest) for rest in rests)
        # A pattern such as `*/subnets/db` does not say what holds its resource.
        return any(rest and steps[-2] in (effects.parents_of(rest[0]) or ()) for rest in rests)

    def doubt(self) -> str | None:
        """Why it may protect less than its author thinks."""
        if self.is_graph:
            return None
        _, found, own = "/".join(self.globs).rpartition("providers/")
        if found:
            namespace, *rest = own.split("/")
            kind = "/".join([namespace, *rest[::2]])
            is_unknown = rest and "*" not in kind and not effects.is_known_type(kind)
            return f"Azure's definitions have no type {kind}" if is_unknown else None
        kinds = (kind for star, kind in pairwise(self.globs) if star == "*" and kind.isalpha())
        first = next(kinds, None) if "resourcegroups" not in self.globs else None
        if first and effects.parents_of(first) is None:
            return f"Azure's definitions have no {first}, so their parent can be deleted"
        return None

    def _walk(self, steps: Steps) -> Iterator[tuple[set[int], set[int]]]:
        """After each step, how many globs can be used up: exactly, and with a `*` that runs on."""
        places: set[int] = {0}
        spanning: set[int] = set()
        yield places, spanning
        for step in steps:
            places, spanning = (
                {at + 1 for at in places | spanning if self._fits(at, step)},
                {at for at in places | spanning if at and self._runs_on(at - 1)},
            )
            yield places, spanning

    def _fits(self, at: int, step: str | None) -> bool:
        if at >= len(self.globs):
            return False
        # What is not known is a name, which no keyword can be.
        return fnmatchcase(step, self.globs[at]) if step else self.globs[at] != "providers"

    def _runs_on(self, at: int) -> bool:
        return self.globs[at] == "*" and not self.is_graph


def _globs(steps: list[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"\*+", "*", step.replace("[", "[[]")) for step in steps)


def _checked_id(text: str, steps: list[str]) -> list[str]:
    if steps[0] != "*" and steps[0].startswith("*"):
        return ["*", *steps]
    is_named = len(steps) > 1 and "*" not in steps[1] and not GUID.fullmatch(steps[1])
    if steps[0] == "subscriptions" and is_named:
        raise ValueError(f"{text!r} has a name, and ARM knows a subscription only by its ID")
    if "*" not in steps[2:] and steps[0] != "*":
        try:
            resource = ResourceId.parse("/".join(steps))
            if (
                resource.implied
                and not resource.name
                and steps[-1] not in (*_ARM_ROOTS, "resourcegroups")
            ):
                raise ResourceIdError(
                    f"Expected 'resourceGroups' or 'providers' before {steps[-1]!r}."
                )
        except ResourceIdError as error:
            if steps[1:2] != ["*"] or steps[2].startswith("resourcegr"):
                raise ValueError(f"{text!r} is no resource ID: {error}".rstrip(".")) from None
    return steps


class Loss(NamedTuple):
    steps: Steps
    how: str
    """Completes "This call would …", and holds no value from a body."""
    takes_children: bool = True
    advice: str = ""


def anywhere(namespace: str, kind: str | None = None) -> Steps:
    """Any resource of this provider, or of this one of its types."""
    return ("subscriptions", None, "resourcegroups", None, "providers", namespace, kind, None)
