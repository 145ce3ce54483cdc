"""What a write that succeeded has done, in names and never in values."""

from collections.abc import Mapping

from armproxy.protocol.effects.bodies import changed_fields, differences, is_at_rest, is_secret
from armproxy.protocol.effects.removals import removed_entries
from armproxy.protocol.messages import Request, Response

_DEPTH = 2


def changed_properties(write: Request, read: Response | None, reply: Response) -> list[str] | None:
    """`read` is the last read of its target. None if that does not tell, and [] for no change."""
    if read is None or write.method == "POST":
        return None
    if write.method == "DELETE":
        return [] if read.status == 404 else None
    if not (read.ok and isinstance(read.document, Mapping) and write.json):
        return None
    differing = differences(write, read.document)
    secrets = [at for at in differing if is_secret(write.type or "", at)]
    if reply.text("/id") and is_at_rest(reply.document):
        # Azure's own before and after also show a default that came back, and no mere respelling.
        paths = [at.split("/")[1:] for at in changed_fields(write, read.document, reply.document)]
    else:
        paths = [at.split("/")[1:] for at in differing if at not in secrets]
        paths += (list(one.path) for one in removed_entries(write, read.document) if one.is_sure)
    # A secret cannot be read back, so it is named only if nothing else explains the write.
    paths = paths or [at.split("/")[1:] for at in secrets]
    # An annotation, such as `@odata.type`, is no property.
    return sorted({_name_of(path) for path in paths if path and not path[-1].startswith("@")})


def created_by(write: Request, reply: Response) -> str | None:
    """The path of the object that a POST to one of Graph's collections has made."""
    key = reply.text("/id") if write.graph and write.method == "POST" else ""
    is_plain = 0 < len(key) <= 100 and key.replace("-", "").replace("_", "").isalnum()
    return f"{write.path.rstrip('/')}/{key}" if reply.status == 201 and is_plain else None


def _name_of(path: list[str]) -> str:
    """A list's entry can be named by its value, and a map's by an ID, so the name stops there."""
    steps = path[1:] if len(path) > 1 and path[0].lower() == "properties" else path
    first, *rest = steps[:_DEPTH]
    return ".".join([first, *(step for step in rest if step.replace("-", "_").isidentifier())])
