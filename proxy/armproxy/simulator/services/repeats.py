"""Services that refuse a PUT of something that exists, as their users report.

- A job schedule is never updated: Azure/azure-resource-manager-schemas#313.
- A saved search needs its ETag, or `*`: MicrosoftDocs/azure-docs#49275.
- A SQL server that only admits Entra ID refuses any PUT: Azure/bicep#6858.
- A budget's start date cannot change: Azure/azure-quickstart-templates#7095.
"""

from collections.abc import Callable

from armproxy.api import Request, Response, text_at, value_at
from armproxy.simulator.azure import Handler, Simulated
from armproxy.simulator.resources import Document

_START = "/properties/timePeriod/startDate"


def _job_schedule(put: Request, stored: Document) -> Response | None:
    message = "A job schedule for the specified runbook and schedule already exists."
    return Response.of(409, {"code": "Conflict", "message": message})


def _saved_search(put: Request, stored: Document) -> Response | None:
    if put.text("/etag") in ("*", text_at(stored, "/etag") or "*"):
        return None
    return Response.of_error(409, "NewerDataException", "Newer data exists for this object.")


def _sql_server(put: Request, stored: Document) -> Response | None:
    if value_at(stored, "/properties/administrators/azureADOnlyAuthentication") is not True:
        return None
    message = "Azure Active Directory Only Authentication is enabled."
    return Response.of_error(400, "AadOnlyAuthenticationIsEnabled", message)


def _budget(put: Request, stored: Document) -> Response | None:
    if put.text(_START) == text_at(stored, _START):
        return None
    return Response.of_error(400, "400", "Start date of budgets cannot be updated.")


_REFUSALS: dict[str, Callable[[Request, Document], Response | None]] = {
    "microsoft.automation/automationaccounts/jobschedules": _job_schedule,
    "microsoft.consumption/budgets": _budget,
    "microsoft.operationalinsights/workspaces/savedsearches": _saved_search,
    "microsoft.sql/servers": _sql_server,
}


class Repeats(Simulated):
    def handle(self, request: Request, below: Handler) -> Response:
        refuse = _REFUSALS.get(request.type or "") if request.method == "PUT" else None
        stored = self.azure.resources.get(request.resource) if refuse and request.resource else None
        refusal = refuse(request, stored) if refuse and stored else None
        return refusal or below(request)
