"""The command line for a `.cmd` or `.bat` program such as az, which cmd.exe parses again."""

import errno
import os
import re
from collections.abc import Sequence

_PLAIN = re.compile(r"[A-Za-z0-9_./:@+\\-]+")
_SPECIAL = re.compile(r'[&|<>^%"\r\n]')
_BACKSLASHES_BEFORE_A_QUOTE = re.compile(r'(\\+)(?="|\Z)')
# Nothing escapes a percent sign. An empty slice of a variable after it keeps it from naming one.
_PERCENT = "%%cd:~,%"
_LONGEST_LINE = 8191


def is_batch_file(program: str) -> bool:
    # Windows ignores dots and spaces at the end of a name.
    return program.rstrip(". ").lower().endswith((".cmd", ".bat"))


def would_misread(command: Sequence[str]) -> bool:
    """Whether it is a batch file with an argument that Python's own quoting does not protect."""
    return is_batch_file(command[0]) and any(map(_SPECIAL.search, command[1:]))


def command_line(program: str, arguments: Sequence[str]) -> str:
    """Raises OSError for what cmd.exe cannot be given unchanged."""
    words = [program, *arguments]
    if any(character in word for word in words for character in "\r\n\0"):
        raise OSError(errno.EINVAL, "cmd.exe cannot pass a line break to a batch file")
    shell = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    # No AutoRun commands, slices on, `!name!` off, and only the outer quotes are removed.
    line = f'"{shell}" /d /e:on /v:off /s /c "{" ".join(map(_quoted, words))}"'
    if len(line) > _LONGEST_LINE:
        raise OSError(errno.E2BIG, f"cmd.exe takes at most {_LONGEST_LINE} characters")
    return line


def _quoted(word: str) -> str:
    if _PLAIN.fullmatch(word):
        return word
    # Both cmd.exe and the C runtime stay inside the quotes after a doubled one.
    escaped = _BACKSLASHES_BEFORE_A_QUOTE.sub(r"\1\1", word).replace('"', '""')
    return f'"{escaped.replace("%", _PERCENT)}"'
