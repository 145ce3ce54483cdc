"""The lock files satisfy pyproject.toml on each platform, with hashes and no index."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
WANTED = {
    "requirements.txt": PROJECT["project"]["dependencies"],
    "requirements-build.txt": PROJECT["build-system"]["requires"],
}


def entries(file):
    text = re.sub(r" *#.*", "", (ROOT / file).read_text()).replace("\\\n", "")
    return [line for line in text.splitlines() if line.strip()]


def applying(lines, platform, machine):
    environment = {"sys_platform": platform, "platform_machine": machine}
    found = (Requirement(line.partition("--hash")[0]) for line in lines)
    return [one for one in found if not one.marker or one.marker.evaluate(environment)]


def pinned(file, *platform):
    pins = applying(entries(file), *platform)
    return {canonicalize_name(one.name): str(one.specifier).removeprefix("==") for one in pins}


@pytest.mark.parametrize("file", WANTED)
@pytest.mark.parametrize(
    "platform", [("linux", "x86_64"), ("darwin", "x86_64"), ("win32", "AMD64"), ("win32", "x86")]
)
def test_every_dependency_is_pinned_within_its_range(file, platform):
    pins = pinned(file, *platform)
    for wanted in applying(WANTED[file], *platform):
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier, wanted


@pytest.mark.parametrize("file", WANTED)
def test_every_pin_has_a_hash_and_none_names_a_host(file):
    assert [line for line in entries(file) if "--hash=sha256:" not in line or "://" in line] == []


def test_only_platforms_with_no_later_wheel_stay_on_an_old_cryptography():
    def major(*platform):
        return int(pinned("requirements.txt", *platform)["cryptography"].partition(".")[0])

    assert max(major("darwin", "x86_64"), major("win32", "x86")) < 49 <= major("darwin", "arm64")
