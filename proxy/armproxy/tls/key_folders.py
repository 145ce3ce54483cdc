"""Where a sidecar keeps its CA's key, which is never the folder that its clients mount."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cryptography import x509

from armproxy.errors import SettingsError
from armproxy.files import replace_file
from armproxy.tls.authority import CA_FILE, KEY_FILE, SERVER_FILE

MOVED_FILE = "key-moved.txt"


def own_folder(ca_folder: Path) -> Path:
    """In the user's state folder. It is found again after `ca_folder` has been moved."""
    state = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_STATE_HOME")
    keys = Path(state or os.path.expanduser("~/.local/state"), "armproxy", "keys")
    by_path = keys / hashlib.sha256(os.fsencode(ca_folder.resolve())).hexdigest()[:16]
    matching = (key.parent for key in keys.glob(f"*/{KEY_FILE}") if _signs(key, ca_folder))
    return by_path if os.path.exists(by_path) else next(matching, by_path)


def has_key(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in (KEY_FILE, SERVER_FILE))


def take_keys_out(ca_folder: Path, key_folder: Path) -> bool:
    """Moves those of an earlier release, and says whether there were any. Raises SettingsError."""
    if key_folder.resolve().is_relative_to(ca_folder.resolve()):
        raise SettingsError(
            f"Clients read {ca_folder}, so the CA's key cannot lie in it. "
            "Give --ca-key-dir a folder outside it."
        )
    if not has_key(ca_folder):
        return False
    try:
        key_folder.mkdir(0o700, parents=True, exist_ok=True)
        for old in (ca_folder / KEY_FILE, ca_folder / SERVER_FILE):
            if old.exists():
                _move(old, key_folder / old.name, ca_folder)
        replace_file(ca_folder / MOVED_FILE, b"`armproxy serve` has moved the key out.\n", 0o644)
    except OSError as error:
        place = error.filename or key_folder
        raise SettingsError(
            f"{place}: {error.strerror}. Name a folder with --ca-key-dir."
        ) from None
    return True


def _move(old: Path, new: Path, ca_folder: Path) -> None:
    """The key that clients trust is the one to use. Another is set aside, and never deleted."""
    content = old.read_bytes()
    if new.exists() and new.read_bytes() != content:
        is_current = _signs(new, ca_folder)
        unused = content if is_current else new.read_bytes()
        name = f"{new.stem}-unused-{hashlib.sha256(unused).hexdigest()[:8]}.pem"
        replace_file(new.with_name(name), unused, 0o600)
        content = new.read_bytes() if is_current else content
    replace_file(new, content, 0o600)
    old.unlink()


def _signs(key_file: Path, ca_folder: Path) -> bool:
    with suppress(OSError, ValueError):
        own, trusted = (
            x509.load_pem_x509_certificate(file.read_bytes())
            for file in (key_file, ca_folder / CA_FILE)
        )
        return own.public_key() == trusted.public_key()
    return False
