"""One update through graph-application, for `scaling`."""

import json
import tempfile
import time
from pathlib import Path
from typing import Any

from armproxy.simulator.services.graph_applications import GraphApplications
from armproxy.testing import GRAPH, Harness
from armproxy_rules.graph_application import GraphApplication
from armproxy_rules.graph_application.knowledge import Settings

URI = "https://shop.example/"
UPDATE = {"displayName": "app", "signInAudience": "AzureADMyOrg", "info": {}, "tags": [], "api": {}}
UPDATE |= {platform: {"redirectUris": []} for platform in ("web", "spa", "publicClient")}


def object_id(number: int) -> str:
    return f"00000000-0000-4000-8000-{number:012}"


def resource(number: int) -> dict[str, Any]:
    """Every other resource is a standalone one, and each has a kilobyte that the rule ignores."""
    attributes = {"id": f"/applications/{object_id(number)}", "type": "Web", "redirect_uris": [URI]}
    return {
        "mode": "managed",
        "type": "azurerm_key_vault_secret" if number % 2 else "azuread_application_redirect_uris",
        "name": f"r{number}",
        "instances": [{"attributes": attributes | {"other": "x" * 1000}}],
    }


async def seconds_for_one_update(resources: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder, "terraform.tfstate")
        document = {"version": 4, "resources": list(map(resource, range(resources)))}
        state.write_text(json.dumps(document))  # noqa: ASYNC240
        del document
        return await _update(state)


async def _update(state: Path) -> float:
    proxy = Harness(GraphApplication(Settings(find_state=False, state_files=(str(state),))))
    held = {"id": object_id(0), "web": {"redirectUris": [URI]}}
    application = proxy.azure.service(GraphApplications).create(held)
    started = time.perf_counter()
    await proxy.send("PATCH", f"{GRAPH}/v1.0/applications/{object_id(0)}", UPDATE)
    elapsed = time.perf_counter() - started
    assert application["web"]["redirectUris"] == [URI]
    return elapsed
