"""How a proxy learns that it runs inside another armproxy, which its own flags cannot lift.

`run` tells its command in a variable, so the inner proxy can say so at once. A sidecar does not
know its clients' variables, so every proxy also tells it in its reply to a CONNECT.
"""

import re
from collections.abc import Callable, Sequence

VARIABLE = "ARMPROXY_ENFORCED"
_HEADER = re.compile(rb"\r\nArmproxy-Enforces: ([\w. -]{1,500})(?:\r\n|$)")


class Nesting:
    def __init__(self, own: Sequence[str], warn: Callable[[str], None]) -> None:
        self._own, self._warn = own, warn
        self._outer: Sequence[str] = ()
        self.header = self._header()

    def enforce(self, own: Sequence[str]) -> None:
        self._own = own
        self.header = self._header()

    def variable(self, address: str) -> dict[str, str]:
        return {VARIABLE: " ".join([address, *self._enforced()])}

    def read_variable(self, value: str, upstream: str) -> None:
        """It counts only if it is about this upstream proxy, since a shell can outlive a proxy."""
        address, *enforced = value.split(" ")
        self._learn(enforced if address == upstream else [])

    def read_reply(self, head: bytes) -> None:
        if found := _HEADER.search(head):
            self._learn(found[1].decode().split())

    def _learn(self, enforced: Sequence[str]) -> None:
        if enforced and not self._outer:
            self._outer = enforced
            self.header = self._header()
            self._warn(
                f"This proxy runs inside another armproxy, which still enforces "
                f"{', '.join(enforced)}. No flag or setting here changes that."
            )

    def _enforced(self) -> list[str]:
        return list(dict.fromkeys([*self._own, *self._outer]))

    def _header(self) -> bytes:
        names = " ".join(self._enforced())
        return f"Armproxy-Enforces: {names}\r\n".encode() if names else b""
