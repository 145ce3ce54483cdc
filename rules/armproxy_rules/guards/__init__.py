"""The rules that stop calls: `read-only`, `protect` and `child-loss`."""
