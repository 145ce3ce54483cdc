"""The search for a tool among a command's processes, which come and go while it looks."""

from types import SimpleNamespace
from unittest.mock import Mock

import psutil
import pytest

from armproxy.stacks.discovery import running_projects, sender_source

CLIENT = ("127.0.0.1", 50123)


def process(pid, parent, words, folder, addresses=()):
    answers = {
        "ppid": parent,
        "exe": words[0],
        "cmdline": words,
        "cwd": str(folder),
        "environ": {},
        "net_connections": [SimpleNamespace(laddr=address) for address in addresses],
    }
    return Mock(pid=pid, **{f"{name}.return_value": value for name, value in answers.items()})


@pytest.fixture(params=[psutil.NoSuchProcess(2), psutil.AccessDenied(2), OSError(22, "Invalid")])
def script(request, monkeypatch, tmp_path):
    """The ID of a script whose first child is ending, and whose second is an apply."""
    ending = Mock(pid=2)
    for question in ("ppid", "exe", "cmdline", "cwd", "environ", "net_connections"):
        getattr(ending, question).side_effect = request.param
    command = process(1, 0, ["sh"], tmp_path.parent)
    command.children.return_value = [
        ending,
        process(3, 1, ["terraform", "apply"], tmp_path),
        process(4, 3, ["terraform-provider-azuread"], tmp_path, [CLIENT]),
    ]
    monkeypatch.setattr(psutil, "Process", {1: command}.get)
    return command.pid


def test_a_process_that_cannot_be_read_does_not_hide_the_sender(script, tmp_path):
    source = sender_source(script, CLIENT)
    assert source.is_senders
    assert source.local.path == tmp_path / "terraform.tfstate"


def test_a_connection_from_outside_the_command_has_no_sender(script):
    assert sender_source(script, ("127.0.0.1", 50124)) is None


def test_a_process_that_cannot_be_read_does_not_hide_a_running_project(script, tmp_path):
    [project] = running_projects(script)
    assert project.local.path == tmp_path / "terraform.tfstate"
