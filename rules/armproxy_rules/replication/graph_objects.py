"""The names under which Graph objects are remembered."""

import re
from collections.abc import Mapping
from typing import Any

from armproxy import GraphPath, Request, Response, text_at
from armproxy_rules.replication.recent import Creation, RecentCreations
from armproxy_rules.tables import GUID

_ALTERNATE_KEYS = {"appid": "/appId", "uniquename": "/uniqueName", "id": "/userPrincipalName"}
_INSTANTIATED = {"applications": "/application", "serviceprincipals": "/servicePrincipal"}
_MAX_NAME = 400
_KEYED = re.compile(r"(\w+)\((?:\w+=)?'?([^')]*)'?\)")


def object_name(collection: str, key_name: str, key: str) -> str:
    """An object ID is the same in every collection, `directoryObjects` included."""
    key = key.lower()
    return key if key_name == "id" and GUID.fullmatch(key) else f"{collection}({key_name}={key})"


def path_of(request: Request) -> GraphPath | None:
    """The call's path, in the one form that all the ways to its object share."""
    return _shortest(request.graph) if request.graph else None


def _shortest(path: GraphPath, *added: str) -> GraphPath:
    """`directory/administrativeUnits('ID')` becomes `administrativeUnits/ID`."""
    steps = [path.collection]
    for step in (*filter(None, [path.key]), *path.rest, *added):
        keyed = _KEYED.fullmatch(step)
        steps += keyed.groups() if keyed else [step]
    start = next((at for at, step in enumerate(steps) if not step.isalnum()), 0)
    if path.key_name == "id" and start and GUID.fullmatch(steps[start]):
        del steps[: start - 1]
    key = steps[1] if len(steps) > 1 else None
    return GraphPath(path.version, steps[0], key, path.key_name, tuple(steps[2:]))


def lineage_of(path: GraphPath) -> list[str]:
    """The name of the path's object, then of each step below it."""
    if path.key is None:
        return []
    names = [object_name(path.collection, path.key_name, path.key)]
    for step in path.rest[:8]:
        if step != "$ref":
            names.append(f"{names[-1]}/{step}")
    return names


def deleted_at(path: GraphPath, deletion: Request) -> list[str]:
    """The names that a DELETE ends. With `$ref` it ends a link, and without it an object."""
    path = path._replace(rest=tuple(s for s in path.rest if not s.startswith("microsoft.graph.")))
    names = lineage_of(path)[-1:]
    if "$ref" in path.rest:
        target = deletion.query.get("$id") or deletion.query.get("@id", "")
        return [f"{n}/{guid}" for n in names for guid in GUID.findall(target.lower())[-1:]] or names
    # One object can hang below several others, as an app role assignment does.
    return [*names, *path.rest[-1:]] if path.rest else [*names, *filter(None, [path.key])]


def record(request: Request, response: Response, recent: RecentCreations) -> None:
    """Remember the object that a 201 holds."""
    path = path_of(request)
    object_id = response.text("/id").lower()
    if path is None or response.status != 201:
        return
    if path.rest == ("instantiate",):
        for collection, place in _INSTANTIATED.items():
            _record_object(collection, response.get(place), recent)
        return
    if not 0 < len(object_id) < _MAX_NAME:
        return
    own = _shortest(path, object_id) if request.method == "POST" else path
    if not own.rest:
        _record_object(own.collection, response.json, recent)
    elif request.method == "POST":
        *above, name = lineage_of(own)
        by_name = f"{above[-1]}/{response.text('/name').lower()[:_MAX_NAME]}"
        rests_on = (*above, name, by_name, object_id)
        recent.add([name], Creation(recent.now(), rests_on, own.collection))


def _keys_in(collection: str, body: Mapping[str, Any]) -> list[str]:
    keys = ((key_name, text_at(body, place)) for key_name, place in _ALTERNATE_KEYS.items())
    return [object_name(collection, name, key) for name, key in keys if 0 < len(key) < _MAX_NAME]


def _record_object(collection: str, body: Mapping[str, Any], recent: RecentCreations) -> None:
    if not 0 < len(object_id := text_at(body, "/id").lower()) < _MAX_NAME:
        return
    names = [object_name(collection, "id", object_id), *_keys_in(collection, body)]
    rests_on = [*names, object_id]
    if collection == "serviceprincipals":
        # Deleting an application deletes its service principal.
        application = object_name("applications", "appid", text_at(body, "/appId")[:_MAX_NAME])
        known = recent.known(application) or recent.known(f"read {application}")
        rests_on += known.rests_on if known else [application]
    recent.add(names, Creation(recent.now(), tuple(rests_on), collection))


def record_application(body: Mapping[str, Any], recent: RecentCreations) -> None:
    """An older application can be deleted by its object ID, which its service principal lacks."""
    keys = _keys_in("applications", body)
    if 0 < len(object_id := text_at(body, "/id").lower()) < _MAX_NAME:
        recent.add((f"read {key}" for key in keys), Creation(recent.now(), (object_id, *keys)))


def forget_if_renamed(update: Request, recent: RecentCreations) -> None:
    """Its old key is gone, and a DELETE by the new one would go unnoticed."""
    path = path_of(update)
    if path is None or path.rest:
        return
    for name in lineage_of(path):
        known = recent.known(name)
        if known and not set(_keys_in(path.collection, update.json)) <= set(known.rests_on):
            recent.delete(name)


def find(path: GraphPath, name: str, recent: RecentCreations) -> Creation | None:
    """A new service principal is no user, so its ID stays missing under `users`."""
    creation = recent.new(name)
    fits = creation and path.collection in (creation.collection, "directoryobjects")
    return creation if fits else None
