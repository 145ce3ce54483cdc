"""Whether the system keeps other users out of a file."""

import ctypes
import re
import stat

from tests.windows.marks import WINDOWS

_DACL = 4
_EVERYONE_AND_USERS = {"WD", "AU", "BU", "IU"}


def is_private(path):
    if not WINDOWS:
        return stat.S_IMODE(path.stat().st_mode) == 0o600
    security = ctypes.WinDLL("advapi32")
    descriptor, size, text = ctypes.create_string_buffer(4096), ctypes.c_ulong(), ctypes.c_wchar_p()
    assert security.GetFileSecurityW(str(path), _DACL, descriptor, 4096, ctypes.byref(size))
    convert = security.ConvertSecurityDescriptorToStringSecurityDescriptorW
    assert convert(descriptor, 1, _DACL, ctypes.byref(text), None)
    admitted = set(re.findall(r"\(A;[^)]*;([^;)]+)\)", text.value))
    return bool(admitted) and not admitted & _EVERYONE_AND_USERS
