"""Sorts what one PUT would remove into what is kept, what goes, and what stops it. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from armproxy import Note, Refuse, effects
from armproxy_rules.child_loss.senders import Intent
from armproxy_rules.tables import names

CODE = "ArmproxyChildLoss"

Removals = Sequence[effects.Removal]


@dataclass(frozen=True)
class Settings:
    refuse: bool = False
    """Refuse a PUT that would delete a child or a link, whoever sends it and whatever it means."""
    keep: bool = True
    """With false, nothing is kept or refused, and a note names what a PUT removes."""


@dataclass
class Verdict:
    values: dict[str, Any] = field(default_factory=dict)
    """By their pointers in the body, the stored values to send with it."""
    kept: list[effects.Removal] = field(default_factory=list)
    doubted: list[effects.Removal] = field(default_factory=list)
    """Those that are kept although their sender may have meant them to go."""
    removed: list[effects.Removal] = field(default_factory=list)
    refused: list[effects.Removal] = field(default_factory=list)
    """Keeping one could block a revocation, and dropping it could cause an outage."""


def judge(removals: Removals, intent_for: Callable[[effects.Removal], Intent]) -> Verdict:
    verdict = Verdict()
    for removal in removals:
        intent = intent_for(removal) if removal.omission else Intent.REMOVAL
        if removal.omission is None or intent is Intent.REMOVAL:
            verdict.removed.append(removal)
        elif intent is Intent.UNKNOWN and removal.grants_access:
            verdict.refused.append(removal)
        else:
            verdict.values[removal.omission.at] = removal.omission.stored
            verdict.kept.append(removal)
            verdict.doubted += [removal] * (intent is Intent.UNKNOWN)
    return verdict


def how_to_remove(removals: Removals) -> str:
    forms = (_empty_form(one.omission) for one in removals if one.omission)
    return f"To remove it, send an empty value: {names(forms)}."


def removal_note(removed: Sequence[object], subject: str = "This PUT") -> list[Note]:
    return [Note(f"{subject} deletes what it leaves out: {names(removed)}.")] if removed else []


def access_refusal(refused: Removals, named: str, subject: str = "This PUT") -> Refuse:
    return Refuse(
        f"{subject} leaves out entries that grant access, and nothing tells whether they should "
        f"go: {named}. To keep them, put them in the request. {how_to_remove(refused)}",
        code=CODE,
    )


def _empty_form(omission: effects.Omission) -> str:
    return f'"{omission.path[-1]}": {"[]" if isinstance(omission.stored, list) else "{}"}'
