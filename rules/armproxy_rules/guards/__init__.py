"""The rules that stop calls: `read-only` and `protect`."""
