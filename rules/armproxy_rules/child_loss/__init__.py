"""Rule `child-loss`: a PUT does not wipe what its sender never managed."""

from armproxy_rules.child_loss.rule import ChildLoss
from armproxy_rules.child_loss.verdicts import Settings

__all__ = ["ChildLoss", "Settings"]
