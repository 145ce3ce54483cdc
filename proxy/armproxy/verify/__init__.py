"""Runs `armproxy verify`. Packages of rules bring the beliefs, and this keeps them in one group."""
