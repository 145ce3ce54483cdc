"""`armproxy imports`: how to import what Azure created and a tool's state lacks."""
