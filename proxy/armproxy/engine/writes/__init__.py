"""Knows every write from its arrival to the end of its operation. `rule` says who may wait.

Nothing here does I/O. `engine/waits.py` makes the reads, and does the waiting.
"""

from armproxy.engine.writes.changes import Change
from armproxy.engine.writes.table import State, Write, Writes

__all__ = ["Change", "State", "Write", "Writes"]
