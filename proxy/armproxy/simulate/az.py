"""Logs az in to the simulator, in a scratch profile."""

import os
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from armproxy.errors import SettingsError
from armproxy.simulate.processes import run_step
from armproxy.simulator import CLIENT_ID, SUBSCRIPTION, TENANT, Azure

SECRET = "simulated"


def prepare(program: Sequence[str], azure: Azure, real: Mapping[str, str]) -> None:
    """`real` are the user's own variables. Raises SettingsError."""
    if "login" in program[1:2]:
        raise SettingsError("--simulate logs az in by itself. Give it the command that follows.")
    profile = Path(real.get("AZURE_CONFIG_DIR") or Path.home() / ".azure")
    os.environ.update(
        PATH=os.pathsep.join([real.get("PATH", os.defpath), str(profile / "bin")]),
        AZURE_EXTENSION_DIR=real.get("AZURE_EXTENSION_DIR") or str(profile / "cliextensions"),
        AZURE_EXTENSION_USE_DYNAMIC_INSTALL="no",
        AZURE_BICEP_USE_BINARY_FROM_PATH="true",
        AZURE_BICEP_CHECK_VERSION="false",
        AZURE_CORE_COLLECT_TELEMETRY="0",
        AZURE_CORE_INSTANCE_DISCOVERY="false",
        AZURE_CORE_SURVEY_MESSAGE="false",
    )
    # A user would have made the group beforehand.
    words = [part for word in program for part in word.split("=", 1)]
    for flag, name in pairwise(words):
        if flag in ("-g", "--resource-group") and name and "/" not in name:
            group = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{name}"
            if not (azure.resources.get(group) or "group" in program[1:2]):
                azure.resources.put(group, {"location": "westus2"})
    login = ["login", "--service-principal", "-u", CLIENT_ID, "-p", SECRET, "-t", TENANT]
    run_step([program[0], *login], Path())
