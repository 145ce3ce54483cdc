"""Knows every write from its arrival to the end of its operation. `rule` says who may wait.

Nothing here does I/O. `engine/waits.py` makes the reads, and does the waiting.
"""

from armproxy.engine.writes.footprints import Footprint
from armproxy.engine.writes.table import State, Write, Writes

__all__ = ["Footprint", "State", "Write", "Writes"]
