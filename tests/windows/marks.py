"""Marks for the tests that only one platform can run."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.WinDLL("ntdll"), "wine_get_version")

windows_only = pytest.mark.skipif(not WINDOWS, reason="It needs Windows, or Wine.")


def posix_only(needs):
    return pytest.mark.skipif(WINDOWS, reason=f"Windows has no {needs}.")


def not_under_wine(reason):
    return pytest.mark.skipif(WINE, reason=reason)
