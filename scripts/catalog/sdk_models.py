"""Reads an SDK's models. Older generators list members in `_attribute_map`, and newer ones
declare each with `rest_field`.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import Any

from armproxy.protocol.catalog.fields import Flag
from scripts.catalog.definitions import Member, Shape

_MODEL = re.compile(r"_models\.(\w+)")
_UNESCAPED_DOT = re.compile(r"(?<!\\)\.")


class Models:
    def __init__(self, texts: Iterable[str]) -> None:
        nodes = (node for text in texts for node in ast.parse(text).body)
        classes = (node for node in nodes if isinstance(node, ast.ClassDef))
        self._classes = {node.name: node for node in classes if "Enum" not in _bases(node)}
        self._shapes: dict[str, Shape] = {}
        self._variants: dict[str, list[str]] = {}
        for name, node in self._classes.items():
            for base in _bases(node):
                if base in self._classes and self._has_variants(base):
                    self._variants.setdefault(base, []).append(name)

    def shape(self, name: str) -> Shape | None:
        if name in self._classes and name not in self._shapes:
            shape = self._shapes[name] = Shape()
            for variant in self._family(name):
                for path, flags, model in self._members(variant):
                    _holder(shape, path[:-1]).members.append(
                        Member(path[-1], flags, self.shape(model))
                    )
        return self._shapes.get(name)

    def _has_variants(self, name: str) -> bool:
        return not {"_subtype_map", "__mapping__"}.isdisjoint(_assigned(self._classes[name]))

    def _family(self, name: str) -> Iterator[str]:
        yield name
        for variant in self._variants.get(name, ()):
            yield from self._family(variant)

    def _members(self, name: str) -> Iterator[tuple[list[str], str, str]]:
        """Each member's path, its flags, and the name of its model."""
        node = self._classes[name]
        assigned = _assigned(node)
        if "_attribute_map" in assigned:
            checks = _literal(assigned.get("_validation")) or {}
            for attribute, member in _literal(assigned["_attribute_map"]).items():
                kind = member["type"]
                flags = Flag.LIST * ("[" in kind) + Flag.MAP * ("{" in kind)
                flags += Flag.READ_ONLY * checks.get(attribute, {}).get("readonly", False)
                path = [step.replace("\\", "") for step in _UNESCAPED_DOT.split(member["key"])]
                if member["key"]:
                    yield path, flags, kind.strip("[]{}")
            return
        for line in node.body:
            if isinstance(line, ast.AnnAssign) and isinstance(line.value, ast.Call):
                yield _rest_field(line, line.value)
        for base in _bases(node):
            if base in self._classes:
                yield from self._members(base)


def _rest_field(line: ast.AnnAssign, call: ast.Call) -> tuple[list[str], str, str]:
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    name = _literal(options.get("name")) or ast.unparse(line.target)
    visible = _literal(options.get("visibility")) or ["read", "create"]
    kind = ast.unparse(line.annotation)
    flags = Flag.LIST * ("list[" in kind.lower()) + Flag.MAP * ("dict[" in kind.lower())
    flags += Flag.READ_ONLY * (visible == ["read"]) + Flag.WRITE_ONLY * ("read" not in visible)
    model = _MODEL.search(kind)
    return [name], flags, model[1] if model else ""


def _holder(shape: Shape, path: list[str]) -> Shape:
    """Older models flatten `properties` into their owner, so its shape is made here."""
    for name in path:
        member = shape.member(name)
        inner = member.shape if member else None
        if inner is None:
            inner = Shape()
            shape.members.append(Member(name, "", inner))
        shape = inner
    return shape


def _bases(node: ast.ClassDef) -> list[str]:
    return [ast.unparse(base) for base in node.bases]


def _assigned(node: ast.ClassDef) -> dict[str, ast.expr | None]:
    plain = {ast.unparse(n.targets[0]): n.value for n in node.body if isinstance(n, ast.Assign)}
    typed = {ast.unparse(n.target): n.value for n in node.body if isinstance(n, ast.AnnAssign)}
    return {**plain, **typed}


def _literal(node: ast.expr | None) -> Any:
    return ast.literal_eval(node) if node else None
