"""The transport rests on private members of aiohttp. scripts/try-aiohttp.sh tries a newer one."""

import ast
import asyncio
import inspect
import re
import tomllib
from pathlib import Path

import aiohttp

from armproxy.transport import _aiohttp, client, incoming

ROOT = Path(__file__).parents[2]


def private_names_in(text):
    nodes = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Attribute))
    return {node.attr for node in nodes if re.match("_[a-z]", node.attr)}


def test_the_pinned_version_is_exactly_the_one_under_test():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert f"aiohttp=={aiohttp.__version__}" in project["dependencies"]


async def test_aiohttp_has_each_private_member_that_is_used():
    loop = asyncio.get_running_loop()
    for ours in (_aiohttp.RequestProtocol, _aiohttp.ResponseProtocol):
        used = private_names_in(inspect.getsource(ours))
        assert used
        assert [name for name in used if not hasattr(ours(loop), name)] == []


def test_no_other_file_uses_one():
    theirs = private_names_in(inspect.getsource(_aiohttp.BaseProtocol))
    for heir in (client._Connection, incoming.ClientConnection):
        assert issubclass(heir, _aiohttp.BaseProtocol)
        assert private_names_in(inspect.getsource(heir)) & theirs == set()
