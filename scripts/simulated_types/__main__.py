"""Writes the simulator's `types.json`."""

import argparse
import json
from pathlib import Path
from typing import Any

from armproxy.protocol import catalog
from armproxy.simulator.types import knowledge
from armproxy.simulator.types.samples import over
from scripts.simulated_types import definitions, operations, recordings


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.simulated_types", description=__doc__)
    parser.add_argument("bicep", type=Path, help="Azure.Bicep.Types.Az.dll, or bicep-types-az")
    parser.add_argument("wheels", type=Path, help="the folder of azure-mgmt-* wheels")
    parser.add_argument("azurerm", type=Path, help="a checkout of terraform-provider-azurerm")
    parser.add_argument("recordings", type=Path, help="scenarios.jsonl.gz")
    parser.add_argument("--hold-out", action="store_true", help="learn from every other test only")
    given = parser.parse_args()

    defined = definitions.read(given.bicep)
    offered = operations.read(given.wheels, given.azurerm)
    seen = recordings.learn(recordings.tests_in(given.recordings)[:: 2 if given.hold_out else 1])
    lines = []
    for name in sorted(catalog.type_names()):
        entry = _entry(name, defined.get(name), offered.get(name, {}), seen.get(name))
        if entry := {key: value for key, value in entry.items() if value}:
            lines.append(f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}")
    knowledge.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8", newline="\n")
    print(f"{len(lines)} types are in {knowledge.FILE.name}.")


def _entry(
    name: str,
    defined: definitions.Defined | None,
    offered: dict[str, operations.Offer],
    seen: recordings.Seen | None,
) -> dict[str, Any]:
    defined, seen = defined or definitions.Defined(), seen or recordings.Seen()
    statuses = {}
    for call in sorted({*offered, *(["create"] if "put" in offered else []), *seen.statuses}):
        offer = offered.get("put" if call == "create" else call, operations.Offer())
        status = _status(call, offer.statuses, seen.statuses.get(call))
        statuses |= {call: status} if status != knowledge.usual_status(call) else {}
    is_setting = name.count("/") > 1 or "location" not in catalog.type_of(name).fields
    can_be_set = "get" in offered and bool(offered.keys() & {"put", "patch"})
    can_be_deleted = bool(offered.keys() & {"delete", "remove"})
    return {
        "statuses": statuses,
        "long_running": sorted(
            call for call, offer in offered.items() if offer.is_long_running and call != "list"
        ),
        # What cannot be deleted must be there from the start.
        "always_there": is_setting and can_be_set and not can_be_deleted,
        "adds": over(seen.added, defined.read_only),
        "lists": dict(sorted(defined.lists.items())),
    }


def _status(call: str, accepted: frozenset[int], recorded: int | None) -> int:
    """The recorded one, if every client accepts it."""
    if recorded and (recorded in accepted or not accepted):
        return recorded
    liked = (knowledge.usual_status(call), 200, 202, 201, 204)
    return next((status for status in liked if status in accepted), liked[0])


if __name__ == "__main__":
    main()
