"""Writes `role_actions.json`: the actions that Azure is known to accept in a role.

It also writes the names of the built-in roles, for the simulator.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from armproxy.protocol.catalog import role_actions
from armproxy.simulator.types.knowledge import ROLES_FILE


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.catalog.role_actions")
    parser.add_argument("dataset", type=Path, help="a checkout of iann0036/iam-dataset")
    by_type: dict[str, set[str]] = {}
    folder = parser.parse_args().dataset / "azure"
    roles = json.loads((folder / "built-in-roles-raw.json").read_bytes())
    names = json.dumps({role["name"]: role["roleName"] for role in roles}, indent=0, sort_keys=True)
    ROLES_FILE.write_text(names + "\n", "utf-8", newline="\n")
    for action in map(str.lower, _actions(folder)):
        kind, _, verb = action.rpartition("/")
        if verb == "action":
            kind, _, verb = kind.rpartition("/")
            verb += "/action"
        by_type.setdefault(kind, set()).add(verb)
    lines = (f"{json.dumps(k)}:{json.dumps(' '.join(sorted(by_type[k])))}" for k in sorted(by_type))
    role_actions.FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8", newline="\n")
    print(f"{sum(map(len, by_type.values()))} actions are in {role_actions.FILE.name}.")


def _actions(folder: Path) -> Iterator[str]:
    """The map holds those of Azure's list that belong to an API, and the roles add linked ones."""
    for paths in json.loads((folder / "map.json").read_bytes()).values():
        for actions in paths.values():
            yield from (name for name, about in actions.items() if not about.get("isDataAction"))
    for role in json.loads((folder / "built-in-roles-raw.json").read_bytes()):
        for permission in role["permissions"]:
            yield from (name.strip() for name in permission["actions"] if "*" not in name)


if __name__ == "__main__":
    main()
