"""Where a running `serve` listens. The file lies beside its CA, and holds no secret."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from armproxy.errors import SettingsError
from armproxy.files import replace_file

FILE = "listeners.json"
TOKEN_FILE = "control-token"
"""Only the folder's owner can read it, and so shows the proxy who is asking."""
PASSWORD_FILE = "password"
"""The one that the proxy made for itself, if it did. Only the owner can read that too."""
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}

Address = tuple[str, Annotated[int, msgspec.Meta(ge=1, le=65535)]]


@dataclass(frozen=True)
class Listening:
    proxy: Address
    endpoint: Address | None
    hosts: list[str]
    """The hosts that it decrypts."""
    has_read_only_jobs: bool = False
    v: Literal[1] = 1


def reachable(listener: Address) -> Address:
    return _WILDCARDS.get(listener[0], listener[0]), listener[1]


def publish(
    folder: Path, listening: Listening, token: bytes = b"", password: str | None = None
) -> None:
    (folder / PASSWORD_FILE).unlink(missing_ok=True)
    if password:
        replace_file(folder / PASSWORD_FILE, password.encode(), 0o600)
    if token:
        replace_file(folder / TOKEN_FILE, token, 0o600)
    replace_file(folder / FILE, msgspec.json.encode(listening), 0o644)


def withdraw(folder: Path, listening: Listening) -> None:
    """A later proxy may have taken the folder over. Its file stays."""
    with suppress(OSError, SettingsError):
        if read(folder) == listening:
            (folder / FILE).unlink()
            (folder / TOKEN_FILE).unlink()
            (folder / PASSWORD_FILE).unlink()


def password_in(folder: Path) -> str | None:
    with suppress(OSError, ValueError):
        return (folder / PASSWORD_FILE).read_text("ascii")
    return None


def read(folder: Path) -> Listening:
    try:
        return msgspec.json.decode((folder / FILE).read_bytes(), type=Listening)
    except FileNotFoundError:
        raise SettingsError(
            f"No proxy is running for {folder}. Give --ca-dir the folder that `serve` has."
        ) from None
    except OSError as error:
        raise SettingsError(f"{folder / FILE}: {error.strerror}.") from None
    except ValueError:
        raise SettingsError(
            f"{folder / FILE} is damaged, or from another version. Start the proxy again."
        ) from None
