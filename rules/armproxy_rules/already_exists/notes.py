"""Says how a refused write differs from what exists. The log gets the names of fields alone."""

import re
from collections.abc import Sequence

from armproxy import Note, Request, Response, dumps, effects
from armproxy_rules.already_exists.clauses import Comparison
from armproxy_rules.tables import messages_of, names

_EXISTS = re.compile(r"exist|conflict|duplicate|already")
_FIXED = re.compile(
    r"(?:can ?not|can't|not allowed to|may not) (?:be )?(?:chang|updat|modif)|immutable"
    r"|changenotallowed|updatenotpermitted"
)
_LONGEST_VALUE = 200


def says_it_exists(refusal: Response) -> bool:
    return bool(_EXISTS.search(_said(refusal)))


def note_on(put: Request, refusal: Response, found: Comparison) -> Note | None:
    """None for an error that is about the new values, and not about what exists."""
    kind, said = put.type or "", _said(refusal)
    secrets = [at for at in found.differing if effects.is_secret(kind, at)]
    if _FIXED.search(said):
        # The error spells a field as words: "start date" for `startDate`.
        letters = re.sub("[^a-z]", "", said)
        named = [at for at in found.differing if at.rpartition("/")[2].lower() in letters]
        if quote := _stored_values([at for at in named if at not in secrets], found.stored):
            return Note("That cannot change once the resource exists. Azure holds", quote=quote)
    elif not (_EXISTS.search(said) or secrets == found.differing):
        return None
    text = differs_in(found.differing)
    return Note(f"{text} A secret cannot be read back, so it is never equal." if secrets else text)


def differs_in(pointers: Sequence[str]) -> str:
    fields = (at.removeprefix("/properties").removeprefix("/") or "its body" for at in pointers)
    return f"What exists differs from this write in: {names(fields)}."


def _said(refusal: Response) -> str:
    return " ".join((*(refusal.error.codes if refusal.error else ()), messages_of(refusal)))


def _stored_values(pointers: Sequence[str], stored: Response) -> str:
    values = {at.rpartition("/")[2]: dumps(stored.get(at)).decode() for at in pointers}
    return ", ".join(f"{k}: {v}" for k, v in values.items() if len(v) <= _LONGEST_VALUE)
