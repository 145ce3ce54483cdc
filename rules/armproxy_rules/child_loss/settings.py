"""The keys of `[rules.child-loss]`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    refuse: bool = False
    """Refuse a PUT that would delete a child or a link, whoever sends it and whatever it means."""
    keep: bool = True
    """With false, nothing is kept or refused, and a note names what a PUT removes."""
