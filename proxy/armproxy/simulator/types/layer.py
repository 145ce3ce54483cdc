"""Gives every type the statuses, the added fields and the default children that its data names.

The store keeps only what was sent. The rest is added to each reply, so it never goes stale.
"""

from collections.abc import Mapping
from typing import Any

from armproxy.api import Request, ResourceId, ResourceIdError, Response, text_at, thaw, value_at
from armproxy.protocol import catalog, effects
from armproxy.protocol.catalog.fields import Field, Flag
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.resources import Document, not_found
from armproxy.simulator.types.knowledge import Known, known
from armproxy.simulator.types.samples import Subject, over

# They have no parts of their own, and echo what the user wrote.
_AS_THEY_ARE = ("microsoft.resources/deployments",)
_SUBSCRIPTIONS = "microsoft.resources/subscriptions"
_NAMELESS = "-"


class AnyType(Simulated):
    order = 10
    is_optional = True

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if resource is None or not resource.types or request.type in _AS_THEY_ARE:
            return self._of_provider(request) or below(request)
        kind = known(resource.type.lower())
        if resource.name is None:
            return self._nameless(request, resource) or self._listing(request, below(request), kind)
        target = resource._replace(action=None)
        if not self._make_default(target) and request.method == "POST":
            return not_found(target)
        is_new = self.azure.resources.get(target) is None
        response = below(request)
        if not response.ok or response.status == 202:
            return response
        if request.method == "POST":
            return self._action(request, target, response, kind)
        if request.method == "DELETE":
            self._forget_inline(target)
        if request.method == "PUT" and is_new:
            for path, body in kind.children.items():
                child = self._subject(target, request.json).filled(None, body)
                self.azure.resources.put(f"{target.path}/{path}", child)
        if response.text("/id"):
            response = response.with_json(self._shown(response.json))
        if request.method in ("GET", "HEAD") or (request.method == "DELETE" and is_new):
            return response
        if "Azure-AsyncOperation" in response.headers:
            return response
        call = "create" if is_new and request.method == "PUT" else request.method.lower()
        return self._with_status(request, response, kind, call)

    def _of_provider(self, request: Request) -> Response | None:
        if request.method == "POST" and request.key.endswith("availability"):
            return Response.of(200, {"nameAvailable": True, "available": True})
        return None

    def _make_default(self, resource: ResourceId) -> bool:
        """A child can be there with no PUT of its own: in its parent's body, or from the start.

        False if it is known not to be there.
        """
        resources, parent = self.azure.resources, resource.parent
        if resources.get(resource) or not parent:
            return True
        self._make_default(parent)
        kind, name = known(resource.type.lower()), (resource.name or "").lower()
        if kind.named.get(name) is False:
            return False
        holder = resources.get(parent)
        if holder or parent.type.lower() == _SUBSCRIPTIONS:
            inline = value_at(holder, f"/properties/{_field_for(resource)}")
            entries = inline if isinstance(inline, list) and len(resource.types) > 1 else []
            entry = next((one for one in entries if text_at(one, "/name").lower() == name), None)
            if entry is not None:
                resources.put(resource, entry)
            elif kind.always_there and not effects.is_an_event(resource.type):
                resources.put(resource, {})
        return True

    def _forget_inline(self, child: ResourceId) -> None:
        holder = self.azure.resources.get(child.parent) if child.parent else None
        inline, name = (
            value_at(holder, f"/properties/{_field_for(child)}"),
            (child.name or "").lower(),
        )
        if isinstance(inline, list):
            inline[:] = [one for one in inline if text_at(one, "/name").lower() != name]

    def _nameless(self, request: Request, setting: ResourceId) -> Response | None:
        """A few settings have a path with no name, such as a component's billing features."""
        if setting.namespace.lower() == "microsoft.resources":
            return None  # ARM's own listings, such as a subscription's resources.
        resources, place = self.azure.resources, f"{setting.path}/{_NAMELESS}"
        # This is the action of that name.
        if request.method == "GET" and setting.types[-1] == "list":
            return self.azure.dispatch(request.with_method("POST"))
        if request.method == "PUT" and not resources.missing_ancestor(setting):
            resources.put(place, {"body": request.document})
        stored = resources.get(place)
        return Response.of(200, stored["body"]) if stored else None

    def _listing(self, request: Request, response: Response, kind: Known) -> Response:
        if request.method == "POST":
            return self._of_provider(request) or response
        if not isinstance(items := response.get("/value"), list):
            return response
        shown = [self._shown(item) for item in items]
        return response.with_value("/value", [*kind.listed, *shown])

    def _action(
        self, request: Request, target: ResourceId, response: Response, kind: Known
    ) -> Response:
        assert request.resource
        if answer := self._of_provider(request):
            return answer
        action = (request.resource.action or "").lower()
        stored = self.azure.resources.get(target)
        own = kind.named.get((target.name or "").lower()) or {}
        sample = own.get(action, kind.lists.get(action))
        if sample is not None and stored:
            subject = self._subject(target, self._filled(target, stored))
            response = response.with_json(
                _without_blanks(subject.filled(thaw(response.json), sample))
            )
        return self._with_status(request, response, kind, action)

    def _with_status(
        self, request: Request, response: Response, kind: Known, call: str
    ) -> Response:
        status = kind.status_of(call)
        is_long_running = (
            status == 202 or ("put" if call == "create" else call) in kind.long_running
        )
        if status == 204:
            return Response.of(204)
        # With no operation to poll, azurerm would sleep for ten seconds.
        result = response.with_status(200)
        headers = (
            self.azure.operations.start(request, lambda: result, seconds=0)
            if is_long_running
            else {}
        )
        if status != 202:
            headers.pop("Location", None)
        return Response.of(status, response.document, headers)

    def _subject(self, resource: ResourceId, body: Any) -> Subject:
        parent = self.azure.resources.get(resource.parent) if resource.parent else None
        return Subject(resource, body, parent)

    def _shown(self, stored: Any) -> Any:
        """A resource as a read gives it."""
        try:
            resource = ResourceId.parse(text_at(stored, "/id"))
        except ResourceIdError:
            return stored
        if not resource.name:
            return stored
        return _as_read(
            self._filled(resource, stored), catalog.body_of(resource.type), str(resource)
        )

    def _filled(self, resource: ResourceId, stored: Any) -> Any:
        kind, document = known(resource.type.lower()), thaw(stored)
        self._add_children(resource, document)
        defined = catalog.body_of(resource.type).member("properties").members
        if defined and "provisioningstate" not in defined:
            document.get("properties", {}).pop("provisioningState", None)
        own = kind.named.get((resource.name or "").lower()) or {}
        return self._subject(resource, document).filled(
            document, over(own.get("adds", {}), kind.adds)
        )

    def _add_children(self, resource: ResourceId, document: Document) -> None:
        for segment, field in catalog.type_of(resource.type).children.items():
            collection = resource._replace(types=(*resource.types, segment))
            inline = value_at(document, f"/properties/{field}") or []
            if (own := self.azure.resources.children(collection)) and isinstance(inline, list):
                entries = (*inline, *map(self._shown, own))
                by_name = {text_at(entry, "/name").lower(): entry for entry in entries}
                document["properties"][field] = list(by_name.values())


def _field_for(child: ResourceId) -> str:
    segment = child.types[-1]
    parent = catalog.type_of(child.type.rpartition("/")[0])
    return parent.children.get(segment.lower(), segment)


def _without_blanks(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _without_blanks(member) for name, member in value.items() if member != ""}
    return list(map(_without_blanks, value)) if isinstance(value, list) else value


def _as_read(value: Any, field: Field, owner: str) -> Any:
    """Azure hides what is write-only, and gives an ID to each named part."""
    if not isinstance(value, Mapping):
        return value
    shown = {}
    for name, member in value.items():
        inner = field.member(name)
        if Flag.WRITE_ONLY in inner.flags and inner.flags & {Flag.SECRET}:
            continue
        if isinstance(member, list):
            shown[name] = [_as_part(entry, inner.entry, f"{owner}/{name}") for entry in member]
        else:
            shown[name] = _as_read(member, inner, owner)
    return shown


def _as_part(entry: Any, field: Field, collection: str) -> Any:
    name = text_at(entry, "/name")
    is_part = name and ("id" in field.members or value_at(entry, "/properties") is not None)
    if not is_part:
        return _as_read(entry, field, collection)
    own = f"{collection}/{name}"
    return {"properties": {}, **_as_read(entry, field, own), "id": text_at(entry, "/id") or own}
