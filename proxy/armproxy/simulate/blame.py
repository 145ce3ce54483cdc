"""Says when a failure is the simulator's doing, from the errors that the tool printed.

It needs a sign in the error itself. Without one it says nothing, since a wrong excuse would hide
the user's own mistake.
"""

import re
from collections.abc import Collection

from armproxy.simulator.azure import NOT_IMITATED

_COLOUR = re.compile(r"\x1b\[[0-9;]*m|[│╷╵]")
_ERROR = re.compile(r'(?:^|\s)(?:Error|ERROR): |"@level":"error"')
_MISSING = re.compile(
    r"not ?found|\b404\b|(could not|couldn't|unable to) (be )?(find|found|locate)|does not exist"
    r"|no .{0,60}(found|returned|match)|non-existent",
    re.IGNORECASE,
)
_FROM_AZURE = re.compile(
    r"with (\S+\.)?(data\.)?az(urerm|uread|api)_|NotFound|resource '[^']*' was not|Cannot import"
)
# A provider's words for a reply that it did not expect, and a template's for a missing value.
_UNEXPECTED = re.compile(
    r"Plugin did not respond|panic:|plugin crashed|Provider produced|unexpected status 20\d"
    r"|was nil|is nil|unmarshal|unexpected state|deadline exceeded|timeout while waiting"
    r"|no applicable pollers|polling|cannot parse an empty string|^setting `"
    r"|expression '\[[^\]]{0,300}?(reference|list\w*)\(.{0,600}?(no property|out of range)",
    re.IGNORECASE,
)


def causes_in(output: str, strangers: Collection[str]) -> list[str]:
    """`strangers` are the hosts outside Azure that the tool asked for."""
    text = " ".join(_COLOUR.sub("", output).split())
    errors = [error.partition(" armproxy: ")[0] for error in _ERROR.split(text)[1:]]
    return list(dict.fromkeys(filter(None, (_cause_of(error, strangers) for error in errors))))


def _cause_of(error: str, strangers: Collection[str]) -> str | None:
    host = next((host for host in sorted(strangers) if host and host in error), None)
    if host and re.search("x509:|SSLError|CERTIFICATE_VERIFY", error):
        return f"it reaches no real host, such as {host}"
    if found := re.search(rf"{NOT_IMITATED} (.{{1,200}}?)(?:\.?[\"\\]|\. |\.$|$)", error):
        return f"it does not imitate {found[1]}"
    if _UNEXPECTED.search(error):
        return "its reply lacks something that Azure's would have"
    if _MISSING.search(error) and _FROM_AZURE.search(error):
        return "it has only what was made in it, so a data source or a reference finds nothing"
    return None
