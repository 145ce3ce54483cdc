"""Reads the operations of an `azure-mgmt-*` wheel, as syntax trees. None of its code is run."""

import ast
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

from armproxy import ResourceId, ResourceIdError
from scripts.catalog.definitions import Body, Post
from scripts.catalog.sdk_models import Models

_SOURCE = re.compile(r"(?!.*/aio/)(.*)/(operations|_operations|models)/_\w+\.py")
_URL = re.compile(r"""(?:_url = |"template_url",)[\s(]*["'](/[^"']*)""")
_METHOD = re.compile(r'method="(\w+)"')
_VERSION = re.compile(r"""["'](\d{4}-\d\d-\d\d[\w-]*)["']""")
_BUILDER = re.compile(r"\b(build_\w+_request)\(")
_STATUSES = re.compile(r"status_code not in \[([\d, ]+)\]")
_MODEL = re.compile(r"_models\.(\w+)")


class _Call(NamedTuple):
    method: str
    url: str
    version: str


def read(wheel: Path) -> Iterator[Body | Post]:
    for texts in _packages(wheel):
        models = Models(text for folder, text in texts if folder == "models")
        for folder, text in texts:
            if folder != "models":
                yield from read_operations(text, models)


def operations(wheel: Path) -> Iterator[tuple[str, str, tuple[int, ...], bool]]:
    """The method, URL and statuses of each, and whether it is long-running."""
    texts = (text for texts in _packages(wheel) for folder, text in texts if folder != "models")
    for text in texts:
        for call, _, public, code in _senders(text):
            yield call.method, call.url, _statuses(code), public.name.startswith("begin_")


def _packages(wheel: Path) -> Iterator[list[tuple[str, str]]]:
    with ZipFile(wheel) as archive:
        found = filter(None, map(_SOURCE.fullmatch, archive.namelist()))
        # A wheel can hold several packages, such as one for each API version.
        for _, files in groupby(sorted(found, key=lambda one: (one[1], one[0])), lambda f: f[1]):
            yield [(one[2], archive.read(one[0]).decode()) for one in files]


def read_operations(text: str, models: Models) -> Iterator[Body | Post]:
    for call, operation, public, code in _senders(text):
        resource = resource_at(call.method, call.url)
        if resource and call.method == "POST":
            summary = " ".join((ast.get_docstring(public) or "").partition(":param")[0].split())
            yield _post(resource, operation, summary)
        elif resource and call.method in ("PUT", "GET") and resource.name:
            yield from _bodies(call, resource, public, code, models)


def _senders(text: str) -> Iterator[tuple[_Call, str, ast.FunctionDef, str]]:
    """A function builds each request, and a method sends it."""
    module, lines = ast.parse(text), text.split("\n")

    def source(node: ast.stmt) -> str:
        return "\n".join(lines[node.lineno - 1 : node.end_lineno])

    builders = {node.name: source(node) for node in _functions(module)}
    for group in (node for node in module.body if isinstance(node, ast.ClassDef)):
        methods = {node.name: node for node in _functions(group)}
        for name, sender in methods.items():
            code = source(sender)
            builder = _BUILDER.search(code)
            call = _call_of(builders.get(builder[1], "")) if builder else None
            # A long-running operation is sent by a private method, and described by a public one.
            operation = name.strip("_").removesuffix("_initial")
            if call:
                yield call, operation, methods.get(f"begin_{operation}", sender), code


def _statuses(code: str) -> tuple[int, ...]:
    accepted = _STATUSES.search(code)
    return tuple(map(int, accepted[1].split(","))) if accepted else ()


def _functions(parent: ast.Module | ast.ClassDef) -> Iterator[ast.FunctionDef]:
    return (node for node in parent.body if isinstance(node, ast.FunctionDef))


def _call_of(builder: str) -> _Call | None:
    method, url, version = (found.search(builder) for found in (_METHOD, _URL, _VERSION))
    return _Call(method[1], url[1], version[1] if version else "") if method and url else None


def resource_at(method: str, url: str) -> ResourceId | None:
    """None where the caller chooses the type, or the path is not ARM's."""
    path = url.partition("?")[0]
    if "/providers/" in path.lower():
        path = path[path.lower().rindex("/providers/") :]
    try:
        resource = ResourceId.parse(path, method)
    except ResourceIdError:
        return None
    has_open_type = "{" in f"{resource.namespace}{resource.types}{resource.action}"
    return None if has_open_type or not resource.namespace else resource


def _post(resource: ResourceId, operation: str, summary: str) -> Post:
    if resource.action:
        return Post(resource.type or resource.namespace, resource.action, operation, summary)
    # Its path ends as a resource's does, in a fixed word or in a name.
    owner = "/".join((resource.namespace, *resource.types[:-1]))
    last = "*" if "{" in resource.names[-1] else resource.names[-1]
    return Post(owner, f"{resource.types[-1]}/{last}", operation, summary)


def _bodies(
    call: _Call, resource: ResourceId, public: ast.FunctionDef, code: str, models: Models
) -> Iterator[Body]:
    """What it sends, and then what it gets back."""
    statuses = _statuses(code) if call.method == "PUT" else ()
    annotations = [one.annotation for one in public.args.args if call.method == "PUT"]
    for annotation in filter(None, [*annotations, public.returns]):
        for name in _MODEL.findall(ast.unparse(annotation)):
            if shape := models.shape(name):
                yield Body(resource.type, call.version, shape, statuses)
