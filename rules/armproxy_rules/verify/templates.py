"""The templates that the checks deploy. Each asks only for the grant that exists already."""

from collections.abc import Sequence
from typing import Any

from armproxy_rules.verify.grant import API_VERSION, Grant

_HEAD = {
    "$schema": "https://schema.management.azure.com/schemas/2019-04-01/deploymentTemplate.json#",
    "languageVersion": "2.0",
    "contentVersion": "1.0.0.0",
}


def nested(grant: Grant, names: Sequence[str]) -> dict[str, Any]:
    """One request for each name, from a loop in a module, as Bicep writes it."""
    return _HEAD | {"resources": {"module": _deployment(grant, names, _loop(grant, "["))}}


def in_variable(grant: Grant, names: Sequence[str]) -> dict[str, Any]:
    """The same module in a variable, where its expressions are escaped."""
    return _HEAD | {
        "variables": {"module": _loop(grant, "[[")},
        "resources": {"module": _deployment(grant, names, "[variables('module')]")},
    }


def reading(grant: Grant, request_id: str) -> dict[str, Any]:
    """Declares the request, and gives what `reference()` finds under its ID as an output."""
    request = _request(grant) | {"name": grant.name, "properties": grant.properties}
    read = f"[reference('{request_id}', '{API_VERSION}').principalId]"
    outputs = {"principal": {"type": "string", "value": read}}
    return _HEAD | {"resources": {"request": request}, "outputs": outputs}


def _request(grant: Grant) -> dict[str, Any]:
    return {"type": grant.kind.request_type, "apiVersion": API_VERSION}


def _loop(grant: Grant, bracket: str) -> dict[str, Any]:
    expiration = {"type": "AfterDuration", "duration": f"{bracket}parameters('duration')]"}
    requests = _request(grant) | {
        # Serial, so that a failure is never one request being in the other's way.
        "copy": {
            "name": "requests",
            "count": f"{bracket}length(parameters('names'))]",
            "mode": "serial",
            "batchSize": 1,
        },
        "name": f"{bracket}parameters('names')[copyIndex()]]",
        "properties": grant.properties | {"scheduleInfo": {"expiration": expiration}},
    }
    parameters = {"names": {"type": "array"}, "duration": {"type": "string"}}
    return _HEAD | {"parameters": parameters, "resources": {"requests": requests}}


def _deployment(grant: Grant, names: Sequence[str], template: Any) -> dict[str, Any]:
    duration = grant.properties["scheduleInfo"]["expiration"]["duration"]
    return {
        "type": "Microsoft.Resources/deployments",
        "apiVersion": "2022-09-01",
        "name": "[format('{0}-module', deployment().name)]",
        "properties": {
            "mode": "Incremental",
            "expressionEvaluationOptions": {"scope": "inner"},
            "parameters": {"names": {"value": list(names)}, "duration": {"value": duration}},
            "template": template,
        },
    }
