"""Rule `already-exists`: a write whose result is in place succeeds."""

from armproxy_rules.already_exists.rule import AlreadyExists

__all__ = ["AlreadyExists"]
