"""Rule `delete-lag`: what was just deleted is not in the way for long."""

from armproxy_rules.delete_lag.rule import DeleteLag, Settings

__all__ = ["DeleteLag", "Settings"]
