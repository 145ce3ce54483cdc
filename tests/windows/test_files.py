import threading

import pytest

from armproxy import files
from armproxy.errors import SettingsError
from tests.windows.marks import windows_only
from tests.windows.privacy import is_private


def test_a_key_is_private_also_where_it_replaces_a_public_file(tmp_path):
    files.replace_file(path := tmp_path / "key", b"public\n", 0o644)
    files.replace_file(path, b"secret\n", 0o600)
    assert (is_private(path), path.read_bytes()) == (True, b"secret\n")
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_that_cannot_be_replaced_is_named_and_leaves_no_draft(tmp_path):
    with pytest.raises(SettingsError, match=r"absent.key: \w.*[^.]\.$"):
        files.replace_file(tmp_path / "absent" / "key", b"secret", 0o600)
    assert list(tmp_path.iterdir()) == []


@windows_only
def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path):
    files.replace_file(path := tmp_path / "bundle.pem", b"old", 0o644)
    threading.Timer(0.2, path.open("rb").close).start()
    files.replace_file(path, b"new", 0o644)
    assert path.read_bytes() == b"new"


def test_a_lock_excludes_other_locks_and_no_reader(tmp_path):
    (path := tmp_path / "log").write_bytes(b"line\n")
    with path.open("ab") as first, path.open("ab") as second:
        files.lock(first.fileno())
        with pytest.raises(BlockingIOError):
            files.lock(second.fileno())
        assert path.read_bytes() == b"line\n"
        files.unlock(first.fileno())
        files.lock(second.fileno())
