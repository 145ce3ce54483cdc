"""Whether a PUT would change nothing, so that the stored resource can stand for its result."""

from collections.abc import Iterator, Mapping
from typing import Any

from armproxy.protocol import catalog
from armproxy.protocol.catalog.fields import Field
from armproxy.protocol.effects.bodies import is_empty, is_id, writable
from armproxy.protocol.messages import Request
from armproxy.protocol.pointers import pointer, value_at


def is_an_event(resource_type: str) -> bool:
    """Whether its PUT makes something happen, of which the stored resource is only the record."""
    return resource_type.lower() in catalog.reviewed("events")


def runs_again(resource_type: str) -> bool:
    """Whether a second PUT of it does its work a second time."""
    return bool(catalog.reviewed("events").get(resource_type.lower(), {}).get("runs_again"))


def left_out(put: Request, stored: Any) -> list[str]:
    """Pointers to what is stored and writable, and that the PUT's silence could take away.

    That is a list, a map or its entry, an object, an ID or `true`. A plain value that a body omits
    is nearly always Azure's default, unless the review says that it limits something.
    """
    body, limits = catalog.body_of(put.type), catalog.reviewed("limits").get(put.type or "", {})
    absent = [at for at in limits.get("fields", ()) if value_at(stored, at) and not put.get(at)]
    return [*_left_out(put.document, writable(stored, body), body, ""), *absent]


def _left_out(sent: Any, stored: Any, field: Field, at: str) -> Iterator[str]:
    if isinstance(stored, list) and isinstance(sent, list):
        for index, (one, held) in enumerate(zip(sent, stored, strict=False)):
            yield from _left_out(one, held, field.entry, f"{at}/{index}")
    elif isinstance(stored, Mapping) and (sent is not None or at == "/properties"):
        for name, held in stored.items():
            asked, place = value_at(sent, pointer(name)), at + pointer(name)
            if asked is None and field.is_map:
                yield place
            elif not _is_own_id(name, held, stored):
                yield from _left_out(asked, held, field.member(name), place)
    elif sent is None and _is_removable(stored):
        yield at


def _is_removable(stored: Any) -> bool:
    is_container = isinstance(stored, list | Mapping) and not is_empty(stored)
    return is_container or stored is True or is_id(stored)


def _is_own_id(name: str, value: Any, holder: Mapping[str, Any]) -> bool:
    """Azure gives each child in a body its ID."""
    own = str(value_at(holder, "/name", "")).lower()
    return name == "id" and bool(own) and is_id(value) and value.lower().endswith(f"/{own}")
