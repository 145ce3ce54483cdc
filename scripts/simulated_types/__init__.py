"""Generates what the simulator knows of each type: its statuses, and what Azure adds to it."""
