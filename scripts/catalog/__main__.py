"""Writes `types.json`, and lists the actions whose name and description disagree."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from armproxy.protocol import catalog
from scripts.catalog import actions, bicep, merging, sdk
from scripts.catalog.definitions import Body, Post


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.catalog", description=__doc__)
    parser.add_argument("bicep", type=Path, help="Azure.Bicep.Types.Az.dll, or bicep-types-az")
    parser.add_argument("wheels", type=Path, help="the folder of azure-mgmt-* wheels")
    given = parser.parse_args()

    definitions = list(_read(given.bicep, given.wheels))
    types = merging.merge(definitions)
    catalog.TYPES_FILE.write_bytes(merging.as_json(types))
    print(f"{len(types)} types are in {catalog.TYPES_FILE.name}.")
    actions.report([one for one in definitions if isinstance(one, Post)])


def _read(bicep_types: Path, wheels: Path) -> Iterator[Body | Post]:
    yield from bicep.read(bicep_types)
    for wheel in sorted(wheels.glob("*.whl")):
        yield from sdk.read(wheel)


if __name__ == "__main__":
    main()
