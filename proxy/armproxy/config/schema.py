"""The JSON Schema of `armproxy.toml`, made from the types that the file is read into."""

import ast
import inspect
import textwrap
from itertools import pairwise
from typing import Any

from msgspec import inspect as types

from armproxy.api import Rule
from armproxy.config.catalog import Catalog, Switches
from armproxy.config.settings import TRUSTED_KEYS, Settings
from armproxy.toml_rules.actions import CustomRule

Schema = dict[str, Any]

_NEEDS_NAMING = "Only in a file named with --config."


def settings_schema(catalog: Catalog) -> Schema:
    schema = _table(Settings, TRUSTED_KEYS)
    schema["properties"]["rules"] |= {
        "properties": {
            rule_id: _rule(kind)
            for rule_id, kind in sorted(catalog.classes.items())
            if not issubclass(kind, CustomRule)
        }
    }
    # TOML editors lag behind the newest draft.
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "armproxy.toml"} | schema


def _rule(kind: type[Rule]) -> Schema:
    schema = _table(kind.settings_type, tuple(kind.trusted_settings))
    switches = _table(Switches)["properties"]
    switches["enabled"]["default"] = kind.enabled_by_default
    return schema | {
        "description": (kind.__doc__ or "").strip().partition("\n")[0],
        "properties": switches | schema["properties"],
    }


def _table(kind: type[Any], trusted: tuple[str, ...] = ()) -> Schema:
    """msgspec's own schema allows null and unknown keys, and knows no field's docstring."""
    info = types.type_info(kind)
    assert isinstance(info, types.DataclassType | types.StructType)
    descriptions = _field_docstrings(kind)
    properties = {}
    for field in info.fields:
        schema = properties[field.encode_name] = _value(field.type)
        words = [descriptions.get(field.name), _NEEDS_NAMING if field.name in trusted else None]
        if any(words):
            schema["description"] = " ".join(filter(None, words))
        if isinstance(field.default, str | int | float):
            schema["default"] = field.default
    required = [field.encode_name for field in info.fields if field.required]
    return {
        "type": "object",
        "properties": properties,
        **({"required": required} if required else {}),
        "additionalProperties": False,
    }


def _value(info: types.Type) -> Schema:
    match info:
        case types.Metadata():
            return _value(info.type) | (info.extra_json_schema or {})
        case types.DataclassType() | types.StructType():
            return _table(info.cls)
        case types.UnionType():
            options = [_value(one) for one in info.types if not isinstance(one, types.NoneType)]
            return options[0] if len(options) == 1 else {"anyOf": options}
        case types.CollectionType():
            items = _value(info.item_type)
            return _given({"type": "array", "items": items, "minItems": info.min_length})
        case types.DictType():
            return {"type": "object", "additionalProperties": _value(info.value_type)}
        case types.LiteralType():
            return {"enum": list(info.values)}
        case types.EnumType():
            return {"enum": [member.value for member in info.cls]}
        case types.BoolType():
            return {"type": "boolean"}
        case types.StrType():
            limits = {"minLength": info.min_length, "maxLength": info.max_length}
            return _given({"type": "string", "pattern": info.pattern} | limits)
        case types.IntType() | types.FloatType():
            return _given(
                {
                    "type": "integer" if isinstance(info, types.IntType) else "number",
                    "minimum": info.ge,
                    "exclusiveMinimum": info.gt,
                    "maximum": info.le,
                    "exclusiveMaximum": info.lt,
                }
            )
    return {}


def _given(schema: Schema) -> Schema:
    return {key: value for key, value in schema.items() if value is not None}


def _field_docstrings(kind: type[Any]) -> dict[str, str]:
    """Python drops the string under a field, so it is read from the source."""
    found = {}
    for base in reversed(kind.__mro__):
        try:
            definition = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0]
        except (OSError, TypeError):
            continue
        for pair in pairwise(getattr(definition, "body", [])):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found
