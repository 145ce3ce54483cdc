"""Files as POSIX has them, on Windows: private, movable while open, and with an advisory lock."""

import ctypes
import msvcrt
import os
import sys
from ctypes import wintypes
from functools import cache
from typing import Any

assert sys.platform == "win32"

_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_security = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel.CreateFileW.restype = _kernel.GetCurrentProcess.restype = wintypes.HANDLE

_READ_WRITE = wintypes.DWORD(0xC0000000)
_SHARE_READ_WRITE_DELETE = 7
_CREATE_NEW, _OPEN_ALWAYS = 1, 4
_NORMAL_FILE = 0x80
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_TOKEN_QUERY, _TOKEN_USER = 8, 1
_LOCK_EXCLUSIVE_OR_FAIL = 3
_LOCK_VIOLATION = 33
# A locked byte cannot be read by others, so the lock is on one that no file will reach.
_LOCKED_OFFSET_HIGH = 2**30


class _SecurityAttributes(ctypes.Structure):
    _fields_ = (
        ("length", wintypes.DWORD),
        ("descriptor", wintypes.LPVOID),
        ("inherit", wintypes.BOOL),
    )


class _Overlapped(ctypes.Structure):
    _fields_ = (
        ("internal", wintypes.LPVOID * 2),
        ("offset", wintypes.DWORD),
        ("offset_high", wintypes.DWORD),
        ("event", wintypes.HANDLE),
    )


def open_private(path: str, flags: int) -> int:
    """Like `os.open` with O_RDWR, O_CREAT and mode 0600. `flags` may add O_EXCL and O_APPEND."""
    attributes = _SecurityAttributes(ctypes.sizeof(_SecurityAttributes), _private(), False)
    handle = _kernel.CreateFileW(
        path,
        _READ_WRITE,
        _SHARE_READ_WRITE_DELETE,
        ctypes.byref(attributes),
        _CREATE_NEW if flags & os.O_EXCL else _OPEN_ALWAYS,
        _NORMAL_FILE,
        None,
    )
    if handle == _INVALID_HANDLE:
        raise _last_error()
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def lock(descriptor: int) -> None:
    """Raises BlockingIOError if another holds it."""
    if not _kernel.LockFileEx(_handle(descriptor), _LOCK_EXCLUSIVE_OR_FAIL, 0, 1, 0, _far_byte()):
        raise BlockingIOError if ctypes.get_last_error() == _LOCK_VIOLATION else _last_error()


def unlock(descriptor: int) -> None:
    _check(_kernel.UnlockFileEx(_handle(descriptor), 0, 1, 0, _far_byte()))


def _handle(descriptor: int) -> wintypes.HANDLE:
    return wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))


def _far_byte() -> Any:
    return ctypes.byref(_Overlapped(offset_high=_LOCKED_OFFSET_HIGH))


@cache
def _private() -> wintypes.LPVOID:
    """Admits this user, the system and the administrators, whatever the folder admits."""
    text, descriptor = f"D:P(A;;FA;;;{_user()})(A;;FA;;;SY)(A;;FA;;;BA)", wintypes.LPVOID()
    convert = _security.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(convert(text, 1, ctypes.byref(descriptor), None))
    return descriptor


def _user() -> str | None:
    """By SID, since the owner of an elevated process's files is the administrators' group."""
    process, token = wintypes.HANDLE(_kernel.GetCurrentProcess()), wintypes.HANDLE()
    _check(_security.OpenProcessToken(process, _TOKEN_QUERY, ctypes.byref(token)))
    try:
        # The answer begins with a pointer to the SID, which follows in the same buffer.
        answer, size, text = (wintypes.LPVOID * 64)(), wintypes.DWORD(), wintypes.LPWSTR()
        room = ctypes.sizeof(answer)
        _check(_security.GetTokenInformation(token, _TOKEN_USER, answer, room, ctypes.byref(size)))
        _check(_security.ConvertSidToStringSidW(wintypes.LPVOID(answer[0]), ctypes.byref(text)))
        return text.value
    finally:
        _kernel.CloseHandle(token)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise _last_error()


def _last_error() -> OSError:
    code = ctypes.get_last_error()
    return ctypes.WinError(code, ctypes.FormatError(code).rstrip(". "))
