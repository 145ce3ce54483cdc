"""Microsoft.Resources/deployments at every scope: validate, whatIf, PUT, steps and export."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import Any, ClassVar

from armproxy.api import (
    Request,
    ResourceId,
    Response,
    UnreadableError,
    dumps,
    loads,
    text_at,
    value_at,
)
from armproxy.simulator.azure import NOT_IMITATED, Azure, Handler, Simulated
from armproxy.simulator.templates.evaluation import Evaluator, Runtime
from armproxy.simulator.templates.expansion import DEPLOYMENTS, Instance, instances
from armproxy.simulator.templates.expressions import TemplateError, Unknown, shown
from armproxy.simulator.templates.preview import Preview, preview

Error = dict[str, Any]

_FAILED = (
    "At least one resource deployment operation failed. Please list deployment operations for "
    "details. Please see https://aka.ms/arm-deployment-operations for usage details."
)
_MODULE_FAILED = "The resource operation completed with terminal provisioning state 'Failed'."


class Deployments(Simulated):
    kept: ClassVar = {"_templates": dict[str, Any], "_steps": dict[str, Any]}

    def __init__(self, azure: Azure) -> None:
        super().__init__(azure)
        self.flat_errors = False
        """Give each provider's error as it is, and not as JSON inside a message."""
        self.preflight_errors: dict[str, Error] = {}
        """By resource type: what its provider objects to in validate, whatIf and the PUT."""
        self.what_if_seconds: float | None = None
        self._templates: dict[str, Mapping[str, Any]] = {}
        self._steps: dict[str, list[dict[str, Any]]] = {}

    def handle(self, request: Request, below: Handler) -> Response:
        resource = request.resource
        if request.type == f"{DEPLOYMENTS}/operations" and resource and resource.parent:
            steps = self._steps.get(resource.parent.key)
            return below(request) if steps is None else Response.of(200, {"value": steps})
        if not (resource and resource.name and request.type == DEPLOYMENTS):
            return below(request)
        action = (resource.action or request.method).lower()
        resource = resource._replace(action=None)
        if action == "exporttemplate":
            if self.azure.resources.get(resource) and resource.key in self._templates:
                return Response.of(200, {"template": self._templates[resource.key]})
            message = f"Deployment '{resource.name}' could not be found."
            return Response.of_error(404, "DeploymentNotFound", message)
        if action not in ("validate", "whatif", "put"):
            return below(request)
        if missing := self.azure.resources.missing_ancestor(resource):
            return missing
        try:
            evaluator = _evaluator_of(request, resource)
            found = preview(evaluator)
        except TemplateError as error:
            return Response.of(400, {"error": _invalid(error)})
        certain = (
            str(one.id)
            for one, _ in found.resources
            if one.certain and isinstance(one.id, ResourceId)
        )
        denial = self.azure.role.template_denial(request, certain) if self.azure.role else None
        if refusal := denial or self._preflight(resource, found):
            return refusal
        if action == "validate":
            ids = [{"id": str(i.id)} for i, _ in found.resources if isinstance(i.id, ResourceId)]
            properties = {"provisioningState": "Succeeded", "validatedResources": ids}
            return Response.of(200, {"id": str(resource), "properties": properties})
        if action == "whatif":
            return self._what_if(request, evaluator.scope, found)
        return self._accept(request, evaluator)

    def _preflight(self, deployment: ResourceId, found: Preview) -> Response | None:
        types = {instance.type.lower() for instance, _ in found.resources}
        details = [error for kind, error in self.preflight_errors.items() if kind.lower() in types]
        if not details:
            return None
        message = (
            f"The template deployment '{deployment.name}' is not valid according to the "
            "validation procedure. See inner errors for details."
        )
        error = {"code": "InvalidTemplateDeployment", "message": message, "details": details}
        return Response.of(400, {"error": error})

    def _what_if(self, request: Request, scope: ResourceId, found: Preview) -> Response:
        changes = [self._change(*pair) for pair in found.resources if pair[0].certain]
        properties: dict[str, Any] = {
            "changes": changes + self._ignored(scope, found),
            "potentialChanges": [
                self._change(*pair) for pair in found.resources if not pair[0].certain
            ],
            "diagnostics": found.diagnostics,
        }
        result = Response.of(200, {"status": "Succeeded", "properties": properties})
        headers = self.azure.operations.start(request, lambda: result, seconds=self.what_if_seconds)
        del headers["Azure-AsyncOperation"]
        return Response.of(202, None, headers)

    def _ignored(self, scope: ResourceId, found: Preview) -> list[dict[str, Any]]:
        """What stands in the group and is not in the template. Deployments are not listed."""
        declared = {str(instance.id).lower() for instance, _ in found.resources}
        return [
            {"resourceId": one["id"], "changeType": "Ignore", "before": one, "after": one}
            for key, one in self.azure.resources.documents.items()
            if scope.resource_group and key.startswith(f"{scope.key}/providers/")
            if key not in declared and one["type"].lower() != DEPLOYMENTS
        ]

    def _change(self, instance: Instance, body: Any) -> dict[str, Any]:
        resource = instance.id
        if isinstance(resource, Unknown):
            return {
                "resourceId": shown(resource),
                "changeType": "Unsupported",
                "unsupportedReason": "Its ID cannot be calculated until the deployment runs.",
            }
        before = self._read(str(resource))
        # What the template leaves out is shown as the existing resource has it.
        after = _filled(body, before) | {
            "id": str(resource),
            "name": resource.name,
            "type": instance.type,
        }
        change = {"resourceId": str(resource), "changeType": "Create", "after": after}
        return change | ({"changeType": "Modify", "before": before} if before else {})

    def _accept(self, request: Request, previewed: Evaluator) -> Response:
        runtime = Runtime(self.azure.clock.now(), self._read, self._act)
        evaluator = Evaluator(previewed.deployment, previewed.template, previewed.given, runtime)
        envelope = {key: request.json[key] for key in ("location", "tags") if key in request.json}
        mode = request.text("/properties/mode") or "Incremental"
        document = self.azure.resources.put(
            evaluator.deployment, envelope | {"properties": {"mode": mode}}, "Accepted"
        )
        headers = self.azure.operations.start(
            request, lambda: self._deploy(request, evaluator, document), running="Running"
        )
        monitor = headers.pop("Location").partition("/operationresults/")[2]
        statuses = f"https://{request.host}{evaluator.deployment.path}/operationStatuses"
        headers["Azure-AsyncOperation"] = f"{statuses}/{monitor}"
        return Response.of(201, document, headers)

    def _deploy(self, origin: Request, evaluator: Evaluator, document: Any) -> Error | None:
        """Deploy every resource whose dependencies succeeded, and store how it ended."""
        self._templates[evaluator.deployment.key] = evaluator.template
        properties = dict(document["properties"])
        failures: list[Error] = []
        stopped: set[Instance] = set()
        steps = self._steps[evaluator.deployment.key] = []
        try:
            properties["parameters"] = _parameters_of(evaluator)
            for instance in instances(evaluator):
                if not stopped.isdisjoint(instance.needs):
                    stopped.add(instance)
                    continue
                reply = self._create(origin, instance)
                steps.append(_step(instance, reply))
                if not reply.ok:
                    stopped.add(instance)
                    failures.append(self._detail(instance, reply))
            if not failures and (outputs := value_at(evaluator.template, "/outputs")):
                properties["outputs"] = evaluator.value(outputs)
        except TemplateError as problem:
            failures.append(_invalid(problem))
        error = {"code": "DeploymentFailed", "message": _FAILED, "details": failures}
        self.azure.resources.put(
            evaluator.deployment,
            document | {"properties": properties | ({"error": error} if failures else {})},
            "Failed" if failures else "Succeeded",
        )
        return error if failures else None

    def _create(self, origin: Request, instance: Instance) -> Response:
        assert isinstance(instance.id, ResourceId)
        if not instance.is_module:
            version = text_at(instance.source, "/apiVersion")
            put = replace(origin, target=f"{instance.id.path}?api-version={version}")
            return self.azure.dispatch(put.with_json(instance.body()))
        if missing := self.azure.resources.missing_ancestor(instance.id):
            return missing
        if (module := instance.module()) is None:
            return Response.of_error(
                400, "InvalidContentLink", f"{NOT_IMITATED} a linked template."
            )
        if (inner := self._deploy(origin, module, {"properties": {}})) is None:
            return Response.of(200)
        error = {"code": "ResourceDeploymentFailure", "message": _MODULE_FAILED, "details": [inner]}
        return Response.of(409, {"status": "Failed", "error": error})

    def _detail(self, instance: Instance, reply: Response) -> Error:
        if self.flat_errors:
            return {**reply.get("/error", reply.json), "target": str(instance.id)}
        word = HTTPStatus(reply.status).phrase.replace(" ", "")
        return {"code": word, "message": dumps(reply.json).decode()}

    def _read(self, resource_id: str) -> Any:
        reply = self.azure.dispatch(Request("GET", ResourceId.parse(resource_id).path))
        return reply.json if reply.ok else None

    def _act(self, path: str) -> Any:
        reply = self.azure.dispatch(Request("POST", path))
        return reply.json if reply.ok else None


def _step(instance: Instance, reply: Response) -> dict[str, Any]:
    target = {"id": str(instance.id), "resourceType": instance.type}
    state = "Succeeded" if reply.ok else "Failed"
    properties = {"provisioningOperation": "Create", "provisioningState": state}
    status = HTTPStatus(reply.status).phrase.replace(" ", "")
    error = {"status": "Failed", "error": reply.get("/error", reply.json)}
    failure = {} if reply.ok else {"statusMessage": error}
    return {"properties": properties | {"targetResource": target, "statusCode": status} | failure}


def _filled(written: Any, existing: Any) -> Any:
    if not (isinstance(written, Mapping) and isinstance(existing, Mapping)):
        return existing if written is None else written
    return {**existing, **{k: _filled(item, existing.get(k)) for k, item in written.items()}}


def _evaluator_of(request: Request, deployment: ResourceId) -> Evaluator:
    template = request.get("/properties/template")
    if isinstance(template, str):
        with suppress(UnreadableError):
            template = loads(template.encode())
    if not isinstance(template, Mapping):
        raise TemplateError(f"{NOT_IMITATED} a linked template.")
    return Evaluator(deployment, template, request.get("/properties/parameters") or {}, None)


def _parameters_of(evaluator: Evaluator) -> dict[str, Any]:
    found = {}
    for name, declared in (value_at(evaluator.template, "/parameters") or {}).items():
        kind = text_at(declared, "/type").capitalize()
        value = {} if kind.startswith("Secure") else {"value": evaluator.parameter(name)}
        found[name] = {"type": kind} | value
    return found


def _invalid(error: TemplateError) -> Error:
    message = f"Deployment template validation failed: '{error}'."
    return {"code": "InvalidTemplate", "message": message}
