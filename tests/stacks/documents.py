"""States and plans as Terraform prints them, with only what is read."""

import json

SECRET = "canary-in-the-state"


def state(*resources):
    """Each is a type, a name and an ID, and perhaps more fields of the resource or its instance."""
    stored = []
    for kind, name, found, *more in resources:
        fields = dict(*more)
        instance = {"attributes": {"id": found, "password": SECRET}}
        instance |= {"index_key": fields.pop("index_key")} if "index_key" in fields else {}
        stored.append(
            {"mode": "managed", "type": kind, "name": name, "instances": [instance]} | fields
        )
    return json.dumps({"version": 4, "resources": stored}).encode()


def create(address, **values):
    """None stands for a value that is known only after the apply."""
    change = {
        "actions": ["create"],
        "before": None,
        "after": {name: value for name, value in values.items() if value} | {"password": SECRET},
        "after_unknown": {name: True for name, value in values.items() if not value} | {"id": True},
    }
    kind = address.split(".")[-2]
    return {"address": address, "mode": "managed", "type": kind, "change": change}


def plan(*changes):
    return json.dumps({"format_version": "1.2", "resource_changes": changes}).encode()
