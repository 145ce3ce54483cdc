"""Reads from the refusal of a DELETE what is in its way."""

import re

from armproxy import ResourceId, Response
from armproxy_rules.tables import messages_of, parsed_id

_BLOCKED = re.compile(
    r"inuse|in use|being used|used by|cannotbedeleted|cannotdelete|can ?not (?:be )?delete"
    r"|nested resource|child resource|referenc|associat|attached|assigned to|not ?empty|contains"
    r"|still (?:has|have|exist)"
)
_LASTING = re.compile(r"locked|authoriz|policy(?:violation|denied)|by policy|denyassignment")
_RESERVED = re.compile(r"reserved\b[^.]{0,100}?\bfor (\d{1,4}) seconds")
# ARM names a nested resource from its provider on.
_ID = re.compile(r"(?:/subscriptions/|(?<![\w/])microsoft\.\w+/\w+/)[^\s'\",;\]]*[^\s'\",;.\])]")
_LONGEST_READ = 8000


def is_blocked(refusal: Response) -> bool:
    said = " ".join((*(refusal.error.codes if refusal.error else ()), _message(refusal)))
    return bool(_BLOCKED.search(said)) and not _LASTING.search(_ID.sub("", said))


def seconds_reserved(refusal: Response) -> int:
    """As an interface is for the machine that last had it. 0 if the error states no such time."""
    found = _RESERVED.search(_message(refusal))
    return int(found[1]) if found else 0


def named_in(refusal: Response, target: ResourceId) -> list[ResourceId]:
    """The other resources that it names."""
    home = target.scope.key if target.scope else ""
    texts = (t if t[0] == "/" else f"{home}/providers/{t}" for t in _ID.findall(_message(refusal)))
    own = {one.key for one in target.lineage()}
    return [one for one in map(parsed_id, texts) if one and one.name and one.key not in own]


def _message(refusal: Response) -> str:
    return messages_of(refusal)[:_LONGEST_READ]
