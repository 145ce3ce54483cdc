"""The folder of `--simulate-in`, which keeps the simulated Azure from one run to the next."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from armproxy.api import ResourceId, dumps
from armproxy.errors import SettingsError
from armproxy.files import locked, replace_file
from armproxy.simulator import Azure

FILE = "simulation.json"
VERSION = 1
_LOCK = "simulation.lock"


class _Version(msgspec.Struct):
    armproxy_simulation: int


class _Saved(_Version):
    resources: list[dict[str, Any]]
    services: dict[str, Any]


@contextmanager
def kept_in(folder: Path, azure: Azure) -> Iterator[None]:
    """Loads `azure` from the folder, and saves it however the run ends. Raises SettingsError."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not (folder / FILE).exists() and set(os.listdir(folder)) - {_LOCK}:
            raise SettingsError(
                f"{folder} is not empty, and has no {FILE}. Give --simulate-in a new folder."
            )
        lock = locked(folder / _LOCK)
    except OSError as error:
        raise SettingsError(f"{folder}: {error.strerror}.") from None
    if lock is None:
        raise SettingsError(f"Another run is using {folder}. Wait for it, or name another folder.")
    with lock:
        if (folder / FILE).exists():
            _load(folder / FILE, azure)
        _save(folder, azure)
        try:
            yield
        finally:
            azure.operations.finish_all()
            _save(folder, azure)


def _save(folder: Path, azure: Azure) -> None:
    services = {}
    for kind, service in azure.services.items():
        for name in kind.kept:
            value = getattr(service, name)
            # As pairs, since a key need not be text.
            services[f"{kind.__name__}.{name}"] = (
                [*value.items()] if isinstance(value, dict) else value
            )
    saved = _Saved(VERSION, list(azure.resources.documents.values()), services)
    try:
        replace_file(folder / FILE, msgspec.json.encode(saved, enc_hook=_plain), 0o600)
        replace_file(folder / ".gitignore", b"*\n", 0o644)
    except OSError as error:
        raise SettingsError(
            f"The simulation cannot be saved in {folder}: {error.strerror}."
        ) from None


def _load(file: Path, azure: Azure) -> None:
    try:
        content = file.read_bytes()
        if msgspec.json.decode(content, type=_Version).armproxy_simulation != VERSION:
            raise SettingsError(f"Another release of armproxy wrote {file}. Use that one.")
        saved = msgspec.json.decode(content, type=_Saved)
        for document in saved.resources:
            ResourceId.parse(document["id"])
        azure.resources.restore(saved.resources)
        for kind, service in azure.services.items():
            for name, shape in kind.kept.items():
                setattr(service, name, _restored(saved.services[f"{kind.__name__}.{name}"], shape))
    except OSError as error:
        raise SettingsError(f"{file}: {error.strerror}.") from None
    except (
        msgspec.MsgspecError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ):
        raise SettingsError(
            f"{file} is damaged, and was left as it is. To start afresh, delete {file.parent}."
        ) from None


def _restored(value: Any, shape: Any) -> Any:
    if get_origin(shape) is dict:
        pair: Any = tuple.__class_getitem__(get_args(shape))
        return dict(msgspec.convert(entry, pair) for entry in value)
    return msgspec.convert(value, shape)


def _plain(value: Any) -> Any:
    """A request's JSON is of read-only types, and its numbers keep their digits."""
    return msgspec.Raw(dumps(value))
