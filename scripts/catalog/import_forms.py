"""Writes `import_forms.json`: the ID by which azurerm imports each of its resource types."""

import argparse
import json
import re
from contextlib import suppress
from pathlib import Path

from armproxy import ResourceId, ResourceIdError
from armproxy.stacks import import_ids

_EXAMPLE = re.compile(r"^terraform import\s+(azurerm_\w+)\.\S+\s+[\"']?(.+?)[\"']?\s*$", re.M)
_ANY_SCOPE = re.compile(r"^/?\{\w+\}")
_HAS_NAME = re.compile(r"^[*-] `name` - \((?:Required|Optional)", re.M)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.catalog.import_forms")
    parser.add_argument("checkouts", type=Path, nargs="+", help="of terraform-provider-azurerm")
    examples: dict[str, set[str | None]] = {}
    named = set()
    for checkout in parser.parse_args().checkouts:
        for page in sorted((checkout / "website/docs/r").iterdir()):
            text = page.read_text("utf-8")
            arguments = text.partition("Argument")[2].partition("\n---")[0]
            for kind, example in _EXAMPLE.findall(text):
                examples.setdefault(kind, set()).add(_type_of(example))
                named |= {kind} if _HAS_NAME.search(arguments) else set()
    # Where two examples or two versions disagree, the form is not known.
    types = {kind: found.pop() if len(found) == 1 else None for kind, found in examples.items()}
    whole = {(types[kind] or "").lower() for kind in named}
    forms = {
        kind: [arm_type, kind not in named and arm_type.lower() in whole] if arm_type else None
        for kind, arm_type in sorted(types.items())
    }
    lines = (f"{json.dumps(kind)}:{json.dumps(form)}" for kind, form in forms.items())
    import_ids.FORMS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8", newline="\n")
    print(f"{sum(map(bool, forms.values()))} of {len(forms)} types have one ARM ID.")


def _type_of(example: str) -> str | None:
    """As the provider spells it. None for anything but one plain ARM ID."""
    path = _ANY_SCOPE.sub("/subscriptions/0", example)
    if path.startswith("/") and not re.search(r"[|?]|;/", path):
        with suppress(ResourceIdError):
            resource = ResourceId.parse(path)
            return resource.type if resource.name else None
    return None


if __name__ == "__main__":
    main()
